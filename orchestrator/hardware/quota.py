"""The CPU quota that control groups put on this process."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.hardware import system

_MOUNT = Path("sys/fs/cgroup")


@dataclass(frozen=True)
class Quota:
    cores: float
    group: Path

    def periods(self) -> dict[str, float]:
        """Counts of the scheduler's periods: all, and those in which the quota ran out."""
        counts = dict(line.split() for line in system.read(self.group / "cpu.stat").splitlines())
        return {name: float(counts[name]) for name in ("nr_periods", "nr_throttled") if name in counts}


def tightest() -> Quota | None:
    return min(filter(None, map(_quota_of, _groups())), key=lambda quota: quota.cores, default=None)


def _groups() -> list[Path]:
    """Ours and all above it. In a container the top of the mount may be the only one that exists."""
    groups = []
    for line in system.read("proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own = Path(path.lstrip("/"))
            mount = _MOUNT / "cpu" if controllers else _MOUNT
            groups += [mount / group for group in (own, *own.parents)]
    return groups


def _quota_of(group: Path) -> Quota | None:
    version_1 = [system.read(group / f"cpu.cfs_{part}_us") for part in ("quota", "period")]
    allowed, period = system.read(group / "cpu.max").split() or version_1
    return Quota(int(allowed) / int(period), group) if allowed.isdigit() else None
