"""What TensorFlow 1 and 2 have in common."""

from __future__ import annotations

import os
from typing import Any, Callable, Iterable, Iterator

import tensorflow as tf

from experiments.frameworks.base import Framework, Operation

CAPPED_SHARE = 0.05

# Graph plumbing, which says nothing about where the model's work is done.
_PLUMBING = {
    *("Const", "Identity", "IdentityN", "NoOp", "Placeholder", "PlaceholderWithDefault", "VarHandleOp"),
    *("Enter", "Exit", "Merge", "Switch", "NextIteration", "LoopCond", "ReadVariableOp", "Assert"),
    *("PartitionedCall", "StatefulPartitionedCall", "If", "StatelessIf", "While", "StatelessWhile"),
}


class TensorFlow(Framework):
    backend = "tensorflow"
    version = tf.__version__
    tf = tf

    def map(self, function: Callable[..., Any], *structures: Any) -> Any:
        return tf.nest.map_structure(function, *structures)

    def flatten(self, structure: Any) -> list[Any]:
        return tf.nest.flatten(structure)

    def gather(self, table: Any, rows: Any) -> Any:
        return tf.gather(table, rows)

    def autotunes(self) -> bool:
        return os.environ.get("TF_CUDNN_USE_AUTOTUNE", "1").lower() not in ("0", "false")

    def threads(self) -> int:
        chosen = tf.config.threading.get_intra_op_parallelism_threads()
        return chosen or int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0) or super().threads()

    @staticmethod
    def _effective_policy(growth: bool, capped: bool) -> str:
        """The variable overrules the program's own choice of growth."""
        growth = {"true": True, "false": False}.get(os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH", ""), growth)
        return "capped" if capped else "growth" if growth else "whole"


def is_work(kind: str) -> bool:
    is_input = "Iterator" in kind or "Dataset" in kind or kind.startswith("Optional")
    return not (is_input or kind in _PLUMBING or (kind.startswith("_") and not _is_rewritten(kind)))


def _is_rewritten(kind: str) -> bool:
    return kind.startswith(("_Fused", "_Mkl", "_Xla"))


def device_kind(name: str) -> str:
    return "gpu" if "GPU:" in name.upper() else "cpu"


def placed_operations(partitions: Iterable[Any], functions: dict[str, Any]) -> list[Operation]:
    """The operations of graphs as the runtime placed them, and of the functions that they call."""
    found: list[Operation] = []
    seen: set[str] = set()
    pending = [(node, node.device) for graph in partitions for node in graph.node]
    while pending:
        node, device = pending.pop()
        if "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b:
            found.append(Operation("XlaLaunch", device_kind(device)))
            continue
        if is_work(node.op):
            found.append(Operation(node.op, device_kind(device)))
        for name in _callees(node):
            if name in functions and name not in seen:
                seen.add(name)
                pending += [(inner, inner.device or device) for inner in functions[name].node_def]
    return found


def _callees(node: Any) -> Iterator[str]:
    if "Dataset" in node.op:
        return
    for attribute in node.attr.values():
        if attribute.HasField("func"):
            yield attribute.func.name
        yield from (function.name for function in attribute.list.func)
