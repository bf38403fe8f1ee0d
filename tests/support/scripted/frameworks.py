"""Stands in for the import of TensorFlow."""

import ctypes
import os
import uuid

IMPORTED_IN = []


def preload(backend):
    IMPORTED_IN.extend([os.getpid(), uuid.uuid4().hex, os.environ.get("TF_SCRIPTED")])
    print("a library that prints on import")
    if os.environ.get("TF_SCRIPTED") == "broken":
        raise ImportError("libfoo.so is missing")
    if os.environ.get("SCRIPTED_LIBCUDA"):
        ctypes.CDLL(os.environ["SCRIPTED_LIBCUDA"])
