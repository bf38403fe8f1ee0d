"""File locks that keep builds apart, and keep `clean` away from whatever is in use.

The kernel lets go of them when their holder dies, so none is ever stale.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from orchestrator import paths
from orchestrator.progress import say

# Tools inherit these, so that one which outlives a killed build still keeps the next build out.
inherited: set[int] = set()


def keep(name: str) -> None:
    """Marks a build as in use until this process ends."""
    _keep(_file(name, "use"))


@cache
def _keep(file: Path) -> None:
    _lock(_open(file, os.O_RDONLY), shared=True, wait=True)


@contextmanager
def using(name: str) -> Iterator[None]:
    with _opened(_file(name, "use")) as descriptor:
        _lock(descriptor, shared=True, wait=True)
        yield


@contextmanager
def if_unused(name: str) -> Iterator[bool]:
    """Says whether nothing uses the build, and if so lets nothing start to."""
    with _opened(_file(name, "use")) as users, _opened(_file(name, "build")) as builders:
        yield _lock(users, shared=False, wait=False) and _lock(builders, shared=False, wait=False)


@contextmanager
def sole_builder(name: str) -> Iterator[None]:
    with _opened(_file(name, "build")) as descriptor:
        if not _lock(descriptor, shared=False, wait=False):
            say(f"Waiting for another process that is building {name}")
            _lock(descriptor, shared=False, wait=True)
        yield


def _file(name: str, purpose: str) -> Path:
    return paths.cache() / "holds" / f"{name}.{purpose}"


def _open(file: Path, access: int) -> int:
    file.parent.mkdir(parents=True, exist_ok=True)
    return os.open(file, access | os.O_CREAT, 0o666)


@contextmanager
def _opened(file: Path) -> Iterator[int]:
    descriptor = _open(file, os.O_RDWR)
    inherited.add(descriptor)
    try:
        yield descriptor
    finally:
        inherited.remove(descriptor)
        os.close(descriptor)


def _lock(descriptor: int, shared: bool, wait: bool) -> bool:
    import fcntl  # absent on Windows, where nothing is built

    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True
