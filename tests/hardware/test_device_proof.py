import os
import subprocess
import sys
from uuid import UUID

import pytest

from experiments.protocol import NOT_ON_GPU
from orchestrator.paths import EXPERIMENTS
from tests.support.c_library import compiled

FIRST, SECOND, FIRST_SLICE, SECOND_SLICE = (UUID(octet * 16) for octet in ("a0", "a1", "b0", "b1"))
TRIAL = """
import ctypes, sys
from experiments.device_proof import prove
from experiments.protocol import TrialFailure
cuda = ctypes.CDLL("libcuda.so.1")
if {used} is not None:
    cuda.cuInit(0)
    for device in {used} or []:
        cuda.cuDevicePrimaryCtxRetain(None, device)
try:
    print(prove(sys.argv[1]))
except TrialFailure as failure:
    print(failure.status, failure)
"""


def proof(wanted, used, kind="WHOLE"):
    library = compiled("cuda.c", "libcuda.so.1", f"-D{kind}")
    return subprocess.check_output(
        [sys.executable, "-W", "ignore", "-c", TRIAL.format(used=used), wanted],
        env=os.environ | {"LD_LIBRARY_PATH": str(library.parent)},
        cwd=EXPERIMENTS.parent,
        text=True,
    ).strip()


@pytest.mark.parametrize(
    ("wanted", "used", "kind"),
    [
        (f"GPU-{SECOND}", [1], "WHOLE"),
        (f"GPU-{FIRST}", [0], "OLD"),
        (f"MIG-{SECOND_SLICE}", [1], "MIG"),
        (f"MIG-GPU-{FIRST}/3/0", [0], "OLD"),
    ],
)
def test_a_trial_on_its_card_is_proved(wanted, used, kind):
    assert proof(wanted, used, kind) == wanted


@pytest.mark.parametrize(
    ("wanted", "used", "kind", "cause"),
    [
        (f"GPU-{FIRST}", None, "WHOLE", "never started CUDA"),
        (f"GPU-{FIRST}", [], "WHOLE", "never used"),
        (f"GPU-{FIRST}", [1], "WHOLE", f"but ran on {SECOND}"),
        (f"GPU-{FIRST}", [0, 1], "WHOLE", f"but ran on {FIRST} and {SECOND}"),
        (f"MIG-{SECOND_SLICE}", [0], "MIG", f"but ran on {FIRST_SLICE}"),
        (f"GPU-{FIRST}", [0], "MIG", f"but ran on {FIRST_SLICE}"),
    ],
)
def test_a_trial_anywhere_else_fails_with_the_cause(wanted, used, kind, cause):
    said = proof(wanted, used, kind)
    assert said.startswith(NOT_ON_GPU)
    assert cause in said
