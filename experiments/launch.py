"""Run by its path inside an environment: `launch.py serve SETTINGS` or `launch.py trial FILE`."""

from __future__ import annotations

import json
import os
import sys


def main(role: str, argument: str) -> None:
    # The folder above makes `experiments` importable, and this one would shadow the user's modules.
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    if role == "serve":
        from experiments.launcher import serve

        serve(**json.loads(argument))
    else:
        from experiments.trial import run_and_exit

        run_and_exit(argument, import_seconds=None)


if __name__ == "__main__":
    main(*sys.argv[1:])
