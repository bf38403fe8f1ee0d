"""Keras 3 on JAX and PyTorch, which no pinned environment has."""

import os

import pytest

from tests.worker.references import FIRST_LOSS, UNTIMED_PASS

pytestmark = pytest.mark.exhaustive


@pytest.mark.parametrize(
    "scenario", ["lstm-small", "mlp-notmnist", "gridsearch-tiny", "bilstm-regression", "cnn-cifar"]
)
@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_other_back_ends_do_the_same_mathematics(workers, backend, scenario):
    variable = f"ORCHESTRATE_TEST_{backend.upper()}"
    if variable not in os.environ:
        pytest.skip(f"{variable} does not name a Python with Keras 3 on {backend} and scikit-learn")
    outcome = workers.of(os.environ[variable]).succeed(scenario, inspect=scenario in UNTIMED_PASS)
    assert outcome.loaded["backend"] == backend
    assert outcome.metrics["first_loss"] == pytest.approx(FIRST_LOSS[scenario], rel=1e-4)
    if scenario in UNTIMED_PASS:
        assert outcome.metrics["gradient_norm"] == pytest.approx(UNTIMED_PASS[scenario][0], rel=2e-3)
        assert outcome.inspection["costliest"]
