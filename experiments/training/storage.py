"""Inputs that come from a file, or never leave the device."""

from __future__ import annotations

import os
import tempfile
from typing import Any, Iterator

import numpy as np

from experiments.frameworks.base import Batch, Framework
from experiments.protocol import SKIPPED, TrialFailure
from experiments.training import feeds

_SHARED_MEMORY = "/dev/shm"


def from_file(data: Batch, batch_size: int, medium: str) -> feeds.Feed:
    """Reads each batch of inputs from a file. `medium` is disk or shared-memory."""
    x, y = data
    # The feed keeps the file open, and it has no name, so even a killed trial leaves nothing.
    file = tempfile.TemporaryFile(dir=_folder(medium))  # noqa: SIM115
    file.write(x.tobytes())
    file.flush()
    os.fsync(file.fileno())
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)  # no reading ahead
    batch_bytes = batch_size * x[0].nbytes

    def read() -> Iterator[Batch]:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)  # or the page cache would answer
        for index in np.random.permutation(len(x) // batch_size):
            raw = os.pread(file.fileno(), batch_bytes, int(index) * batch_bytes)
            inputs = np.frombuffer(raw, x.dtype).reshape(batch_size, *x.shape[1:])
            yield inputs.copy(), y[index * batch_size : (index + 1) * batch_size]

    return feeds.Generator(read, medium)


def held_rows(framework: Framework, table: np.ndarray) -> Any:
    """A layer that keeps `table` among its weights, and turns row numbers into rows."""

    class HeldRows(framework.keras.layers.Layer):  # type: ignore[name-defined]
        def build(self, shape: Any) -> None:
            self.table = self.add_weight(
                name="table", shape=table.shape, initializer="zeros", trainable=False
            )

        def call(self, rows: Any) -> Any:
            return framework.gather(self.table, rows[:, 0])

    return HeldRows(dtype="float32")


def _folder(medium: str) -> str:
    folder = _SHARED_MEMORY if medium == "shared-memory" else tempfile.gettempdir()
    if not os.access(folder, os.W_OK):
        raise TrialFailure(SKIPPED, f"{folder} cannot be written to.")
    system = file_system(folder)
    if (system in ("tmpfs", "ramfs")) != (medium == "shared-memory"):
        raise TrialFailure(SKIPPED, f"The trial's folder for {medium} is on {system}, which is not {medium}.")
    return folder


def file_system(folder: str) -> str:
    path = os.path.join(os.path.realpath(folder), "")
    with open("/proc/self/mounts") as mounts:
        systems = {os.path.join(fields[1], ""): fields[2] for fields in map(str.split, mounts)}
    return systems[max((point for point in systems if path.startswith(point)), key=len)]
