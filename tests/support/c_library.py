"""Compiles the C stand-ins for NVIDIA's libraries."""

import atexit
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest


@cache
def compiled(source, name, *flags):
    """The library `name`, alone in a folder that can go on LD_LIBRARY_PATH."""
    if not shutil.which("cc"):
        pytest.skip("the stand-ins for NVIDIA's libraries need a C compiler (cc)")
    folder = Path(tempfile.mkdtemp(prefix="stand-in-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    source = Path(__file__).with_name(source)
    subprocess.run(["cc", "-shared", "-fPIC", *flags, "-o", folder / name, source], check=True)
    return folder / name
