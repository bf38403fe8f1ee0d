import pytest

from orchestrator.plan import catalog
from orchestrator.store.records import CPU_DEVICE
from tests.worker.references import FIRST_LOSS

SCENARIOS = ["mlp-notmnist", "lstm-small", "gridsearch-tiny", "cnn-cifar", "bilstm-regression", "resnet50"]
CASES = [
    case
    for scenario in SCENARIOS
    for case in catalog.variants_of(scenario)
    if case.variant != "base" or scenario == "resnet50"
]


@pytest.mark.tensorflow
@pytest.mark.exhaustive
@pytest.mark.parametrize("case", CASES, ids=catalog.selection_of)
def test_every_variant_runs_or_has_a_true_reason_not_to(worker, case):
    reason = catalog.unmet(case.needs, worker.environment, CPU_DEVICE)
    if reason:
        assert case.needs.gpu or (case.settings["xla"] and worker.environment.tensorflow.startswith("1."))
        return
    outcome = worker.train(catalog.selection_of(case))
    if case.variant == "from-disk" and "tmpfs" in outcome.message:
        pytest.skip(outcome.message)
    assert outcome.status == "ok", outcome.message
    assert outcome.metrics["seconds"] > 0
    if case.variant != "base" and not case.changes_math:
        assert outcome.metrics["first_loss"] == pytest.approx(FIRST_LOSS[case.scenario], rel=1e-4)
    if case.variant == "masked":
        assert outcome.metrics["first_loss"] == pytest.approx(1.149951, rel=1e-4)
    if "target_accuracy" in case.settings:
        assert outcome.metrics["samples_to_target"] > case.settings["batch_size"]
