"""Where the user asked `matrix` to run. Light enough for `--help`."""

from dataclasses import dataclass, field
from pathlib import Path

FLEET_FILE = "fleet.json"


@dataclass(frozen=True)
class Where:
    hosts: list[str] = field(default_factory=list)
    ssh_config: Path | None = None
    slurm: bool = False
    partition: str | None = None
    nodes: str | None = None
    sbatch: list[str] = field(default_factory=list)


def concerns_a_fleet(where: Where, folder: Path) -> bool:
    return where != Where() or (folder / FLEET_FILE).is_file()
