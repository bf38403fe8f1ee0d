"""The process that a user's script runs in: `script_child.py ORDER ARGUMENT...`.

The script must find what `python script.py` would give it, so no framework is imported here.
"""

from __future__ import annotations

import json
import os
import re
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any, Callable

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from experiments import device_proof, protocol
from experiments.protocol import TrialFailure
from experiments.script_observer import Observer
from experiments.trial import is_out_of_memory

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def main(script: str, device: str, report: str) -> None:
    observer = Observer()
    observer.install()
    _step_aside(script)
    _keep_device()
    own_process = os.getpid()
    try:
        _run(script)
        found = observer.report()
        found["loaded"].update(_proof(device, observer))
    except TrialFailure as failure:
        found = {"status": failure.status, "message": str(failure)}
    if os.getpid() == own_process:  # not a fork that the script made
        Path(report).write_text(json.dumps(found))


def _step_aside(script: str) -> None:
    """The user may have a module named `experiments` too."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "experiments"]:
        del sys.modules[name]
    sys.path[0] = os.path.dirname(script)
    sys.argv[:2] = [script]


def _keep_device() -> None:
    """The matrix chooses the card, where scripts often name one. Hiding them all is a fault, left to show."""
    given = os.environ.get(_VISIBLE)
    kind: Any = type(os.environ)

    def keeping(change: Callable[..., None]) -> Callable[..., None]:
        def method(variables: Any, name: str, *value: str) -> None:
            change(variables, name, *value)
            if name == _VISIBLE and value not in (("",), ("-1",)):
                os.unsetenv(name) if given is None else os.putenv(name, given)

        return method

    kind.__setitem__, kind.__delitem__ = keeping(kind.__setitem__), keeping(kind.__delitem__)


def _run(script: str) -> None:
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as ending:
        if ending.code not in (None, 0):
            how = f"with code {ending.code}" if isinstance(ending.code, int) else f"with: {ending.code}"
            hint = " If it needs arguments, pass them with --script-args." if ending.code == 2 else ""
            raise TrialFailure(
                protocol.USER_ERROR, f"{_place(ending, script)}: exited {how}.{hint}"
            ) from None
    except Exception as error:
        traceback.print_exc()
        status = protocol.OUT_OF_MEMORY if is_out_of_memory(error) else protocol.USER_ERROR
        text = error.msg if isinstance(error, SyntaxError) else str(error).strip()
        if isinstance(error, FileNotFoundError):
            text += ". A script runs in a copy of its own folder, and relative paths must stay inside it."
        raise TrialFailure(status, f"{_place(error, script)}: {type(error).__name__}: {text}") from None


def _place(error: BaseException, script: str) -> str:
    """The innermost line that is the user's own."""
    lines = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        lines.append((error.filename or "", error.lineno))
    folder = os.path.dirname(script) + os.sep
    own = [f"{file}, line {number}" for file, number in lines if file.startswith(folder)]
    return own[-1] if own else script


def _proof(device: str, observer: Observer) -> dict[str, Any]:
    if device == "cpu":
        return {}
    if observer.trained_only_on_cpu():
        raise TrialFailure(protocol.NOT_ON_GPU, "The script's models kept their weights on the CPU.")
    if _old_tensorflow_lists_no_gpu():
        raise TrialFailure(
            protocol.NOT_ON_GPU,
            "TensorFlow lists no GPU. The trial's log says which library or device it could not use.",
        )
    return {"device_uuid": device_proof.prove(device)}


def _old_tensorflow_lists_no_gpu() -> bool:
    """Before 2.4 it takes the card for XLA even when it must train on the CPU, so a context proves little."""
    tf: Any = sys.modules.get("tensorflow")
    is_old = re.match(r"(1\.1[45]|2\.[0-3])\.", getattr(tf, "__version__", ""))
    is_alone = not {"torch", "jax"} & set(sys.modules)
    return bool(is_old) and is_alone and not tf.config.experimental.list_physical_devices("GPU")


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
