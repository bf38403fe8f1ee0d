"""What the CUDA libraries of this process say about themselves and the one visible GPU."""

from __future__ import annotations

import ctypes
import os
import re
from typing import Any

from experiments.protocol import NOT_ON_GPU, TrialFailure

_CAPABILITY_MAJOR = 75  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR


def total_memory() -> int:
    size = ctypes.c_size_t()
    _ask_driver("cuDeviceTotalMem_v2", ctypes.byref(size))
    return size.value


def has_tf32() -> bool:
    major = ctypes.c_int()
    _ask_driver("cuDeviceGetAttribute", ctypes.byref(major), _CAPABILITY_MAJOR)
    return major.value >= 8


def loaded_versions() -> dict[str, str]:
    """Of the libraries in memory, which need not be the ones that were installed."""
    versions = {}
    runtime, number = _loaded("libcudart"), ctypes.c_int()
    if runtime and runtime.cudaRuntimeGetVersion(ctypes.byref(number)) == 0:
        versions["cuda"] = f"{number.value // 1000}.{number.value % 1000 // 10}"
    cudnn = _loaded("libcudnn")
    if cudnn:
        cudnn.cudnnGetVersion.restype = ctypes.c_size_t
        versions["cudnn"] = cudnn_version(cudnn.cudnnGetVersion())
    return versions


def cudnn_version(number: int) -> str:
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def _loaded(name: str) -> ctypes.CDLL | None:
    with open("/proc/self/maps") as maps:
        match = re.search(rf" (/.*/{name}(-\w+)?\.so[.\d]*)$", maps.read(), re.MULTILINE)
    return ctypes.CDLL(match.group(1), mode=os.RTLD_NOLOAD) if match else None


def _ask_driver(function: str, *arguments: Any) -> None:
    driver, device = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    code = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or getattr(driver, function)(*arguments, device)
    )
    if code:
        raise TrialFailure(NOT_ON_GPU, f"The CUDA driver answered {function} with error {code}.")
