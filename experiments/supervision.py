"""Watches a trial's process until it ends, and names the cause if it ends badly."""

from __future__ import annotations

import glob
import os
import select
import signal
import time
from contextlib import suppress
from typing import Iterator

from experiments import protocol

LOG_HALF_BYTES = 128 * 1024
_POLL_SECONDS = 0.25
_HINTS: dict[int, str] = {signal.SIGILL: " TensorFlow's wheels need a CPU with AVX."}


class Abandoned(Exception):
    """The orchestrator has gone."""


class _Log:
    """The start and the end of what a trial printed, however much that was."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        excess = max(0, len(self._kept) - 2 * LOG_HALF_BYTES)
        del self._kept[LOG_HALF_BYTES : LOG_HALF_BYTES + excess]
        self._dropped += excess

    def text(self) -> str:
        gap = f"\n[{self._dropped} bytes of this log were left out]\n" if self._dropped else ""
        whole = self._kept[:LOG_HALF_BYTES] + gap.encode() + self._kept[LOG_HALF_BYTES:]
        return whole.decode(errors="replace")


def watch(
    pid: int, output: int, orders: int, timeout: float, stall: float | None
) -> tuple[dict[str, str] | None, str]:
    """Returns the failure, if the process did not end by itself and well, and its log."""
    log = _Log()
    memory_kills = _memory_kills()
    try:
        hang = _wait(pid, output, orders, log, timeout, stall)
    finally:
        for kill in (os.killpg, os.kill):  # the group holds whatever the trial started
            with suppress(ProcessLookupError):
                kill(pid, signal.SIGKILL)
        status = os.waitpid(pid, 0)[1]
    os.set_blocking(output, False)
    with suppress(BlockingIOError):
        log.add(os.read(output, 1 << 20))
    os.close(output)
    if hang:
        return {"status": protocol.TIMED_OUT, "message": hang}, log.text()
    return _failure(status, _memory_kills() > memory_kills), log.text()


def _wait(pid: int, output: int, orders: int, log: _Log, timeout: float, stall: float | None) -> str | None:
    """Returns why the process counts as hung, or None once it has ended."""
    started = checked = time.monotonic()
    ticks = -1
    watched = [output, orders]
    while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        ready = select.select(watched, [], [], _POLL_SECONDS if output in watched else 0.01)[0]
        if orders in ready:  # no order is sent during a trial, so this is the end of the input
            raise Abandoned
        if output in ready:
            chunk = os.read(output, 1 << 16)
            log.add(chunk)
            if not chunk:
                watched.remove(output)
        now = time.monotonic()
        if now - started > timeout:
            return f"No result after {timeout:g} s. `--timeout` allows more."
        if stall and now - checked > stall:
            before, ticks, checked = ticks, _cpu_ticks(pid), now
            if ticks == before and not _waits_for_the_host(pid):
                return f"It hung: no CPU time used for {stall:g} s."
    return None


def _cpu_ticks(group: int) -> int:
    return sum(int(fields[11]) + int(fields[12]) for fields in _members(group, "/proc/[0-9]*/stat"))


def _waits_for_the_host(group: int) -> bool:
    """A thread held up by a disk, by swap or by the hypervisor uses no CPU time, but is in no deadlock."""
    return any(fields[0] in (b"R", b"D") for fields in _members(group, "/proc/[0-9]*/task/*/stat"))


def _members(group: int, pattern: str) -> Iterator[list[bytes]]:
    """The fields after the name, for each process or thread of the group."""
    for path in glob.glob(pattern):
        with suppress(OSError), open(path, "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            if fields and int(fields[2]) == group:
                yield fields


def _memory_kills() -> int:
    with suppress(OSError), open("/proc/vmstat") as file:
        return sum(int(line.split()[1]) for line in file if line.startswith("oom_kill "))
    return 0


def _failure(status: int, memory_ran_out: bool) -> dict[str, str] | None:
    if not os.WIFSIGNALED(status):
        code = os.WEXITSTATUS(status)
        return (
            {"status": protocol.CRASHED, "message": f"The process exited with code {code}."} if code else None
        )
    number = os.WTERMSIG(status)
    if number == signal.SIGKILL and memory_ran_out:
        return {"status": protocol.OUT_OF_MEMORY, "message": "The system killed it for want of host memory."}
    name = {known.value: known.name for known in signal.Signals}.get(number, f"signal {number}")
    return {
        "status": protocol.CRASHED,
        "message": f"The process was ended by {name}.{_HINTS.get(number, '')}",
    }
