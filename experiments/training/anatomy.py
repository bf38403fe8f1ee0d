"""What can be told from a model's layers: its size, its arithmetic, and whether it is recurrent."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np

_RECURRENT = {"RNN", "Bidirectional"}
_PER_OUTPUT = {"Dense", "Conv", "BaseConv", "BaseDepthwiseConv", "BaseSeparableConv"}
_PER_INPUT = {"BaseConvTranspose", "Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose"}
_NO_ARITHMETIC = {"Embedding", "HeldRows"}


def leaves(model: Any) -> Iterator[Any]:
    """The layers, with those of nested models in their place."""
    for layer in model.layers:
        yield from leaves(layer) if hasattr(layer, "layers") else (layer,)


def descendants(model: Any) -> list[Any]:
    """The model and every layer within it, however deep."""
    if hasattr(model, "_flatten_layers"):
        return list(model._flatten_layers())
    # TensorFlow 1, where a layer also counts its lists and dictionaries as layers.
    within = [inner for layer in getattr(model, "_layers", ()) for inner in descendants(layer)]
    return [model, *within] if hasattr(model, "get_config") else within


def is_recurrent(model: Any) -> bool:
    return any(_kinds(layer) & _RECURRENT for layer in descendants(model))


def parameters(model: Any) -> int:
    return sum(_size(weight.shape) for weight in model.trainable_weights)


def flops_per_sample(model: Any, training: bool = True) -> float | None:
    """Of matrix products and convolutions, at two for each multiply-add. None if any is of unknown size."""
    total, learns_earlier = 0, False
    for layer in leaves(model):
        kernels = [weight for weight in layer.weights if len(weight.shape) > 1]
        learns = bool(layer.trainable_weights)
        if kernels and not _kinds(layer) & _NO_ARITHMETIC:
            uses = _uses_per_sample(layer)
            if uses is None:
                return None
            for kernel in kernels:
                # Backward, one product gives the gradient of the weights, and one that of the input.
                carries_back = learns_earlier or (learns and "recurrent" in kernel.name)
                total += 2 * _size(kernel.shape) * uses * (1 + training * (learns + carries_back))
        learns_earlier = learns_earlier or learns
    return total or None


def _uses_per_sample(layer: Any) -> int | None:
    """How many positions or time steps a layer applies its kernels to."""
    kinds = _kinds(layer)
    if len(getattr(layer, "_inbound_nodes", ())) != 1:
        return None  # shared, or inside a model written as a subclass
    if kinds & _RECURRENT:
        shape = _shape(layer.input)
        positions = shape[1:2] if len(shape) == 3 else [None]
    elif kinds & (_PER_INPUT | _PER_OUTPUT):
        shape = _shape(layer.input if kinds & _PER_INPUT else layer.output)
        positions = shape[2:] if getattr(layer, "data_format", "") == "channels_first" else shape[1:-1]
    else:
        return None
    return None if None in positions else _size(positions)


def _shape(tensors: Any) -> list[int | None]:
    shape = (tensors[0] if isinstance(tensors, (list, tuple)) else tensors).shape
    return shape.as_list() if hasattr(shape, "as_list") else list(shape)


def _kinds(layer: Any) -> set[str]:
    return {kind.__name__ for kind in type(layer).__mro__}


def _size(shape: Any) -> int:
    return int(np.prod([int(size) for size in shape]))
