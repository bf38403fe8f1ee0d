import numpy as np
import pytest

from benchmarks.fleet import measured, names_only_the_slow_card, speeds, verdict
from orchestrator import load, validate
from orchestrator.analysis.validation.outliers import outlying
from orchestrator.report import outliers
from orchestrator.report.validation import document
from tests.validation.made_up import NEW, OLD, stored, times


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_the_one_slow_card_is_named_and_no_other_in_nine_fleets_of_ten(random):
    assert sum(names_only_the_slow_card(random, 25)[0] for _ in range(10)) >= 9


def test_a_slow_card_is_reported_with_its_node_and_its_ratio(random):
    true = speeds(random, 12)
    assert outlying(load(measured(random, true))).empty
    true[7, 3] = 1.1
    found = outlying(load(measured(random, true)))
    assert found["low"][0] < 1.1 < found["high"][0]
    assert outliers.blocks(found)[1].items[0].startswith("A100 GPU-59 of node-7: 1.")


def test_a_node_whose_cards_are_all_slow_is_named_once(random):
    true = speeds(random, 12)
    true[4] *= 1.15
    (line,) = outliers.blocks(outlying(load(measured(random, true))))[1].items
    assert line.startswith("Node node-4: 8 devices are out of line")


def test_a_card_that_is_slow_in_one_cell_is_named_with_that_cell(random):
    trials = measured(random, speeds(random, 12))
    trials.loc[(trials["device"] == "GPU-5") & (trials["scenario"] == "scenario-2"), "seconds"] *= 2
    found = outlying(load(trials))
    assert found[["device", "where"]].to_numpy().tolist() == [["GPU-5", "for scenario-2 in stack"]]


def test_a_slower_model_is_not_out_of_line(random):
    trials = measured(random, speeds(random, 12))
    older = trials["host"] == "node-0"
    trials = trials.assign(gpu=np.where(older, "T4", "A100"), seconds=trials["seconds"] * (1 + 3 * older))
    assert outlying(load(trials)).empty


@pytest.mark.parametrize(
    ("upgraded", "slowdown", "drift", "expected"),
    [(40, 0, 0, "pass"), (40, 0.07, 0, "regression"), (3, 0, 0.1, "pass"), (3, 0.07, 0, "regression")],
)
def test_upgraded_nodes_are_judged_against_the_unchanged_ones(random, upgraded, slowdown, drift, expected):
    assert verdict(random, upgraded, slowdown, drift) == expected


def test_ratios_are_paired_by_card_so_unlike_cards_do_not_widen_them(random):
    true = speeds(random, 6) ** 30
    result = validate(measured(random, true), measured(random, true, 6))
    assert result.verdict == "pass"
    assert len(result.cells) == 5
    assert (result.cells["high"] < 1.02).all()


def test_a_card_that_alone_slowed_is_named_apart_from_the_verdict(random):
    true = speeds(random, 6)
    later = true.copy()
    later[2, 0] *= 1.5
    result = validate(measured(random, true), measured(random, later, 6))
    assert result.verdict == "pass"
    assert result.outliers["device"].tolist() == ["GPU-16"]
    assert "1 outlying device" in document(result).answer


def test_a_slowdown_in_a_fifth_of_the_cards_is_not_set_aside(random):
    true = speeds(random, 10)
    later = true * np.where(np.arange(10) < 2, 1.12, 1)[:, None]
    assert validate(measured(random, true), measured(random, later, 10)).verdict == "inconclusive"


def test_a_node_that_never_came_back_is_named_and_does_not_pass(random):
    true = speeds(random, 6)
    result = validate(measured(random, true), measured(random, true[:5], 5))
    assert result.verdict == "inconclusive"
    assert "40 cells of node-5: missing from the candidate" in document(result).answer


def test_folders_of_runs_are_fleets_and_a_card_that_now_fails_is_a_regression(tmp_path):
    for side, driver in (("before", OLD), ("after", NEW)):
        for node in range(4):
            stored(
                tmp_path / side / str(node), {"a": times(1 + node, seed=node)}, driver, host=f"node-{node}"
            )
    assert validate(tmp_path / "before", tmp_path / "after").verdict == "pass"
    stored(tmp_path / "before/last", {"a": times()}, host="last")
    stored(tmp_path / "after/last", {"a": [{"status": "crashed"}] * 8}, NEW, host="last")
    result = validate(tmp_path / "before", tmp_path / "after")
    assert result.verdict == "regression"
    assert "of last: 8 of 8 trials failed" in document(result).answer
