"""The time of each operation, from TensorFlow 2's profiler."""

from __future__ import annotations

import glob
import importlib
import re
import tempfile
from typing import Any, Callable, Iterator

import tensorflow as tf

from experiments.frameworks.base import Operation
from experiments.frameworks.tensorflow_common import is_work

_OPERATION = re.compile(r"[\w./>-]+:(\w+)")  # node:Kind


def start(on_gpu: bool) -> Callable[[], list[Operation]]:
    folder = tempfile.mkdtemp()
    # Level 3 includes the cheap operations, of which a small model has little else.
    options = tf.profiler.experimental.ProfilerOptions(host_tracer_level=3, device_tracer_level=int(on_gpu))
    tf.profiler.experimental.start(folder, options)

    def stop() -> list[Operation]:
        tf.profiler.experimental.stop()
        space = _schema().XSpace()
        with open(glob.glob(folder + "/**/*.xplane.pb", recursive=True)[0], "rb") as file:
            space.ParseFromString(file.read())
        return read(space, on_gpu)

    return stop


def read(space: Any, on_gpu: bool) -> list[Operation]:
    kernels = [k for plane in space.planes if plane.name.startswith("/device:GPU") for k in _kernels(plane)]
    if on_gpu and not kernels:
        return []  # CUPTI is missing or not allowed, and the host's times are only those of launches
    launched = {name for name, _ in kernels}
    on_host = [
        operation
        for plane in space.planes
        if plane.name == "/host:CPU"
        for name, operation in _host_operations(plane)
        if name not in launched
    ]
    return [operation for _, operation in kernels] + on_host


def _kernels(plane: Any) -> Iterator[tuple[str, Operation]]:
    for line in plane.lines:
        for event in line.events if line.name.startswith("Stream") else ():
            name = _statistic(plane, event, "tf_op")
            match = _OPERATION.fullmatch(name)
            kind = match.group(1) if match else plane.event_metadata[event.metadata_id].name
            yield name, Operation(kind, "gpu", event.duration_ps * 1e-12)


def _host_operations(plane: Any) -> Iterator[tuple[str, Operation]]:
    for line in plane.lines:
        for event in line.events:
            name = plane.event_metadata[event.metadata_id].name
            match = _OPERATION.fullmatch(name)
            if match and is_work(match.group(1)):
                yield name, Operation(match.group(1), "cpu", event.duration_ps * 1e-12)


def _statistic(plane: Any, event: Any, wanted: str) -> str:
    for statistic in event.stats:
        if plane.stat_metadata[statistic.metadata_id].name == wanted:
            is_reference = statistic.HasField("ref_value")
            return plane.stat_metadata[statistic.ref_value].name if is_reference else statistic.str_value
    return ""


def _schema() -> Any:
    try:
        return importlib.import_module("tensorflow.tsl.profiler.protobuf.xplane_pb2")
    except ImportError:
        return importlib.import_module("tensorflow.core.profiler.protobuf.xplane_pb2")
