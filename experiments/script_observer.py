"""Watches a script's calls of Keras's training methods, at the cost of reading a clock each step."""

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

from experiments import protocol, script_model
from experiments.protocol import TrialFailure
from experiments.script_fit import Fit

# Where each generation of Keras defines `Model`. The group is the package that has its callbacks.
_MODEL_MODULE = re.compile(
    r"((?:tf_)?keras(?:\.src)?|tensorflow(?:_core)?\.python\.keras)\.(?:engine\.training(?:_v1)?|models\.model)"
)

Method = Callable[..., Any]


class Observer:
    def __init__(self) -> None:
        self._fits: list[Fit] = []
        self._compiled: weakref.WeakSet[Any] = weakref.WeakSet()  # and not trained since
        self._first_compile: float | None = None
        self._loop: Fit | None = None  # the script's own, of `train_on_batch`
        self._training = False  # some of the watched methods call the others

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
                    self._watch(module.Model, package)

            spec.loader.exec_module = execute_and_watch  # type: ignore[method-assign]
        return spec

    def _watch(self, kind: Any, package: str) -> None:
        fit = functools.partial(self._fit, package)
        watchers = {"fit": fit, "fit_generator": fit, "train_on_batch": self._step, "compile": self._compile}
        for name, watcher in watchers.items():
            if hasattr(kind, name):
                setattr(kind, name, self._watched(getattr(kind, name), watcher))

    def _watched(self, original: Method, watcher: Any) -> Method:
        signature = inspect.signature(original)

        @functools.wraps(original)
        def method(model: Any, *arguments: Any, **options: Any) -> Any:
            if self._training:
                return original(model, *arguments, **options)
            call = signature.bind(model, *arguments, **options)
            self._training = True
            try:
                return watcher(model, call.arguments, lambda: original(*call.args, **call.kwargs))
            finally:
                self._training = False

        return method

    def _compile(self, model: Any, arguments: dict[str, Any], proceed: Method) -> Any:
        self._first_compile = self._first_compile or time.time()
        self._compiled.add(model)
        return proceed()

    def _fit(self, package: str, model: Any, arguments: dict[str, Any], proceed: Method) -> Any:
        fit, self._loop = self._begin(model), None
        theirs = arguments.get("callbacks") or []
        if isinstance(theirs, (list, tuple)):
            base = importlib.import_module(package + ".callbacks").Callback
            arguments["callbacks"] = [fit.callback(base), *theirs]
        history = proceed()
        fit.take_stock()
        fit.model = script_model.describe(model, script_model.batch_of_fit(arguments))
        fit.last_loss = script_model.last_loss(history)
        return history

    def _step(self, model: Any, arguments: dict[str, Any], proceed: Method) -> Any:
        if self._loop is None or model in self._compiled:
            self._loop = self._begin(model)
        loop = self._loop
        loop.before_call()
        result = proceed()
        loop.model = loop.model or script_model.describe(model, script_model.rows(arguments.get("x")))
        loop.last_loss = script_model.last_loss(result)
        loop.after_call()
        return result

    def _begin(self, model: Any) -> Fit:
        self._fits.append(Fit(new_model=model in self._compiled))
        self._compiled.discard(model)
        return self._fits[-1]

    def trained_only_on_cpu(self) -> bool:
        return bool(self._fits) and all(fit.model.get("on_cpu") for fit in self._fits)

    def report(self) -> dict[str, Any]:
        fits = [fit for fit in self._fits if fit.steps]
        if not fits:
            return {"loaded": _versions()}
        if not any(math.isfinite(fit.last_loss) for fit in fits):  # a search may hold some that diverge
            raise TrialFailure(protocol.NOT_FINITE, f"The script's loss ended as {fits[-1].last_loss}.")
        longest = max(fits, key=lambda fit: fit.steady_seconds)
        steps = sum(fit.steps for fit in fits)
        metrics = {
            "models_built": sum(fit.new_model for fit in fits),
            "fit_seconds": sum(fit.end - fit.start for fit in fits),
            "first_step_seconds": fits[0].warm - fits[0].start,
            "steps": steps,
            "setup_share": self._setup_share(fits),
            **longest.metrics,
            **longest.model.get("metrics", {}),
        }
        return {
            "loaded": {**_versions(), **longest.model.get("loaded", {})},
            "metrics": metrics,
            "window": {"start": fits[0].start, "end": fits[-1].end, "steps": steps},
        }

    def _setup_share(self, fits: list[Fit]) -> float:
        """Of the time from the first `compile` to the last step: what led up to new models' second steps."""
        start = min(self._first_compile or math.inf, fits[0].start)
        ready_from = [start, *(fit.end for fit in fits)]
        setup = sum(fit.warm - since for fit, since in zip(fits, ready_from) if fit.new_model)
        return min(1.0, max(0.0, setup / (fits[-1].end - start)))


def _versions() -> dict[str, str]:
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in ("tensorflow", "keras")}
    return {"python": platform.python_version(), **{name: str(text) for name, text in found.items() if text}}
