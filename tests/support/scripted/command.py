"""The real `orchestrate` command, with its `experiments` folder replaced by the first argument."""

import sys
from pathlib import Path

from orchestrator import paths

paths.EXPERIMENTS = Path(sys.argv.pop(1))

from orchestrator.cli.main import main  # noqa: E402

main()
