"""Run by a new environment's own Python: proves, with no GPU, that it holds what its lock says.

It prints a line for each thing proved, and exits with a message at the first that is wrong.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PREFIX = Path(sys.prefix)
HAS_PROPERTIES = ("cublas", "cublasLt", "cudnn", "cufft", "curand", "cusolver", "cusparse")


def reported_version(name: str, library: ctypes.CDLL) -> list[int]:
    """What the library says of itself. Empty where it has no way to say so without a GPU."""
    first, second, third = numbers = [ctypes.c_int() for _ in range(3)]
    if name in HAS_PROPERTIES:
        for which, number in enumerate(numbers):
            library[name + "GetProperty"](which, ctypes.byref(number))
        return [first.value, second.value, third.value]
    if name == "cudart" and library.cudaRuntimeGetVersion(ctypes.byref(first)) == 0:
        return [first.value // 1000, first.value % 1000 // 10]
    if name == "nvrtc" and library.nvrtcVersion(ctypes.byref(first), ctypes.byref(second)) == 0:
        return [first.value, second.value]
    if name == "nccl" and library.ncclGetVersion(ctypes.byref(first)) == 0:
        return [first.value // 10000, first.value % 10000 // 100, first.value % 100]
    return []


def require_version(what: str, found: str, locked: str) -> None:
    parts = min(found.count("."), locked.count(".")) + 1  # either may be the less exact
    if found.split(".")[:parts] != locked.split(".")[:parts]:
        sys.exit(f"{what} is version {found}, but the lock says {locked}.")
    print(f"proved: {what} is {found}")


def prove_library(file_name: str, locked: str) -> None:
    try:
        library = ctypes.CDLL(file_name)  # by bare name, as TensorFlow looks for it
    except OSError as error:
        sys.exit(f"{file_name} does not load: {error}")
    if os.path.realpath(PREFIX / "cuda/lib" / file_name) not in Path("/proc/self/maps").read_text():
        sys.exit(f"{file_name} was loaded from outside the environment.")
    version = reported_version(file_name[len("lib") :].split(".")[0], library)
    if version:
        require_version(file_name, ".".join(map(str, version)), locked)
    else:
        print(f"proved: {file_name} loads from the locked package")


def prove_ptxas(locked: str) -> None:
    banner = subprocess.check_output(["ptxas", "--version"], text=True)
    require_version("ptxas", re.findall(r"release (\d+\.\d+)", banner)[0], locked)


def main() -> None:
    expected = json.loads((PREFIX / "expected.json").read_text())
    for file_name, locked in expected["libraries"].items():
        prove_library(file_name, locked)
    if expected["ptxas"]:
        prove_ptxas(expected["ptxas"])
    with tempfile.TemporaryDirectory() as home:  # Keras writes its settings at import
        os.environ.update(HOME=home, KERAS_HOME=home, KERAS_BACKEND=expected["backend"])
        for module in expected["modules"]:
            print(f"proved: {module} {importlib.import_module(module).__version__} imports")


if __name__ == "__main__":
    main()
