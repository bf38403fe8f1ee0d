"""Watches a script's calls of Keras's `compile` and `fit`, at the cost of reading a clock each step."""

from __future__ import annotations

import functools
import importlib
import inspect
import math
import platform
import re
import sys
import time
import weakref
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, Callable

from experiments import protocol
from experiments.protocol import TrialFailure
from experiments.script_fit import Fit

# Where each generation of Keras defines `Model`. The group is the package that has its callbacks.
_MODEL_MODULE = re.compile(
    r"((?:tf_)?keras(?:\.src)?|tensorflow(?:_core)?\.python\.keras)\.(?:engine\.training|models\.model)"
)


class Observer:
    def __init__(self) -> None:
        self._fits: list[Fit] = []
        self._compiled: weakref.WeakSet[Any] = weakref.WeakSet()  # and not trained since
        self._first_compile: float | None = None

    def install(self) -> None:
        """Waits for the script's own import, since it may set variables before that."""
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        match = _MODEL_MODULE.fullmatch(name)
        spec = PathFinder.find_spec(name, path) if match else None
        if match and spec and spec.loader:
            execute, package = spec.loader.exec_module, match.group(1)

            def execute_and_watch(module: Any) -> None:
                execute(module)
                if hasattr(module, "Model"):
                    module.Model.compile = self._watched_compile(module.Model.compile)
                    module.Model.fit = self._watched_fit(module.Model.fit, package)

            spec.loader.exec_module = execute_and_watch  # type: ignore[method-assign]
        return spec

    def _watched_compile(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def compile(model: Any, *arguments: Any, **options: Any) -> Any:
            self._first_compile = self._first_compile or time.time()
            self._compiled.add(model)
            return original(model, *arguments, **options)

        return compile

    def _watched_fit(self, original: Callable[..., Any], package: str) -> Callable[..., Any]:
        signature = inspect.signature(original)

        @functools.wraps(original)
        def fit(model: Any, *arguments: Any, **options: Any) -> Any:
            call = signature.bind(model, *arguments, **options)
            watched = Fit(new_model=model in self._compiled)
            self._compiled.discard(model)
            theirs = call.arguments.get("callbacks") or []
            if isinstance(theirs, (list, tuple)):
                base = importlib.import_module(package + ".callbacks").Callback
                call.arguments["callbacks"] = [watched.callback(base), *theirs]
            history = original(*call.args, **call.kwargs)
            watched.finish(model, call.arguments, history)
            self._fits.append(watched)
            return history

        return fit

    def trained_only_on_cpu(self) -> bool:
        return bool(self._fits) and all(fit.on_cpu for fit in self._fits)

    def report(self) -> dict[str, Any]:
        fits = self._fits
        if not fits:
            return {"loaded": _versions()}
        if not any(math.isfinite(fit.last_loss) for fit in fits):  # a search may hold some that diverge
            raise TrialFailure(protocol.NOT_FINITE, f"The script's loss ended as {fits[-1].last_loss}.")
        longest = max(fits, key=lambda fit: fit.steady_seconds)
        steps = sum(fit.steps for fit in fits)
        metrics = {
            "fit_calls": len(fits),
            "models_built": sum(fit.new_model for fit in fits),
            "fit_seconds": sum(fit.end - fit.start for fit in fits),
            "first_step_seconds": fits[0].warm - fits[0].start,
            "steps": steps,
            "setup_share": self._setup_share(),
            **longest.metrics,
        }
        return {
            "loaded": {**_versions(), **longest.loaded},
            "metrics": metrics,
            "window": {"start": fits[0].start, "end": fits[-1].end, "steps": steps},
        }

    def _setup_share(self) -> float:
        """Of the time from the first `compile` to the last step: what led up to new models' second steps."""
        fits = self._fits
        start = min(self._first_compile or math.inf, fits[0].start)
        ready_from = [start, *(fit.end for fit in fits)]
        setup = sum(fit.warm - since for fit, since in zip(fits, ready_from) if fit.new_model)
        return min(1.0, max(0.0, setup / (fits[-1].end - start)))


def _versions() -> dict[str, str]:
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in ("tensorflow", "keras")}
    return {"python": platform.python_version(), **{name: str(text) for name, text in found.items() if text}}
