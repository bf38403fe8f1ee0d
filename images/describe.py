"""Run by a user's own Python, however old: prints what is installed as JSON, importing none of it."""

import glob
import json
import os
import platform
import re
import sys
from importlib.util import find_spec


def versions_in(pattern: str, file_name: str) -> "dict[str, str]":
    matches = (re.match(file_name, os.path.basename(path)) for path in sorted(glob.glob(pattern)))
    return {re.sub(r"[-_.]+", "-", found.group(1)).lower(): found.group(2) for found in matches if found}


def packages() -> "dict[str, str]":
    found = {}
    for folder in reversed(sys.path):  # the first on the path is the one that is imported
        pattern = os.path.join(glob.escape(folder), "*-info")
        found.update(versions_in(pattern, r"(.+?)-(\d[^-]*)(-py.*)?\.(dist|egg)-info$"))
    return found


def main() -> None:
    sys.path[:] = [folder for folder in sys.path if folder]  # a trial does not search the current folder
    conda_records = os.path.join(glob.escape(sys.prefix), "conda-meta", "*.json")
    description = {
        "python": platform.python_version(),
        "executable": sys.executable,
        "packages": packages(),
        "conda": versions_in(conda_records, r"(.+)-([^-]+)-[^-]+\.json$"),
        "modules": [name for name in ("tensorflow", "keras", "jax", "torch") if find_spec(name)],
    }
    print("\norchestrate:" + json.dumps(description))


if __name__ == "__main__":
    main()
