"""Finds the versions of TensorFlow, Keras, CUDA and cuDNN in a list of packages."""

import re
from collections.abc import Collection, Mapping
from typing import Literal, TypedDict

Backend = Literal["tensorflow", "jax", "torch"]
BACKENDS: tuple[Backend, ...] = ("tensorflow", "jax", "torch")


class Stack(TypedDict):
    tensorflow: str | None
    keras: str | None
    cuda: str | None
    cudnn: str | None


def numbers(version: str | None) -> tuple[int, ...]:
    """`"525.60.13"` as (525, 60, 13), and an unknown version as ()."""
    leading = re.match(r"\d+(\.\d+)*", version or "")
    return tuple(map(int, leading[0].split("."))) if leading else ()


def of(versions: Mapping[str, str], backend: Backend) -> Stack:
    def first(*names: str) -> str | None:
        matches = (versions[package] for name in names for package in versions if re.fullmatch(name, package))
        return next(matches, None)

    cuda = first(r"nvidia-cuda-runtime(-cu\d+)?", "cudatoolkit", "cuda-cudart")
    tensorflow = first("tensorflow(-gpu|-cpu)?", "tf-nightly(-gpu|-cpu)?")
    return Stack(
        tensorflow=tensorflow if backend == "tensorflow" else None,
        keras=first("keras(-nightly)?"),
        cuda=cuda and ".".join(cuda.split(".")[:2]),
        cudnn=first(r"nvidia-cudnn(-cu\d+)?", "cudnn"),
    )


def locked_backend(packages: Collection[str]) -> Backend:
    if not any(re.fullmatch("tensorflow(-gpu|-cpu)?|tf-nightly.*", name) for name in packages):
        return next((backend for backend in BACKENDS if backend in packages), "tensorflow")
    return "tensorflow"
