import pytest

import orchestrator
from tests.support.timings import exact, timings

CORNERS = {("new", "T4"): 10, ("old", "T4"): 20, ("new", "K80"): 30, ("old", "K80"): 240}
SLOW, FAST = {"environment": "old", "gpu": "K80"}, {"environment": "new", "gpu": "T4"}


def parts(trials, slow=SLOW, fast=FAST):
    return orchestrator.explain(trials, slow, fast).set_index("part")["ratio"].to_dict()


def test_all_corners_give_the_average_over_the_orders_of_change():
    assert parts(exact(CORNERS)) == pytest.approx({"total": 24, "environment": 4, "gpu": 6, "interaction": 4})


def test_three_factors_get_their_shapley_values():
    cells = {(e, g, h): 8 if (e, g, h) == ("b", "H", "y") else 1 for e in "ab" for g in "GH" for h in "xy"}
    slow, fast = ({"environment": e, "gpu": g, "host": h} for e, g, h in ("bHy", "aGx"))
    expected = {"total": 8, "environment": 2, "gpu": 2, "host": 2, "interaction": 8}
    assert parts(exact(cells), slow, fast) == pytest.approx(expected)


def test_every_part_has_an_interval_around_it():
    found = orchestrator.explain(timings(CORNERS), SLOW, FAST)
    assert ((found["low"] < found["ratio"]) & (found["ratio"] < found["high"])).all()
    assert (found["high"] / found["low"]).max() < 1.1


def test_a_missing_corner_is_modelled_and_the_assumption_is_stated():
    three = {cell: time for cell, time in CORNERS.items() if cell != ("old", "T4")}
    assert parts(exact(three)) == pytest.approx({"total": 24, "environment": 8, "gpu": 3, "unexplained": 1})
    assert "assumes" in orchestrator.explain(exact(three), SLOW, FAST)["assumed"].iloc[0]
    bridged = parts(exact(three | {("new", "V100"): 5, ("old", "V100"): 10}))
    assert bridged["environment"] == pytest.approx(4)
    assert bridged["environment"] * bridged["gpu"] * bridged["unexplained"] == pytest.approx(24)


def test_a_factor_that_is_not_named_is_matched_on_what_both_sides_ran():
    trials = exact(CORNERS | {("newest", "T4"): 0.1})
    assert parts(trials, {"gpu": "K80"}, {"gpu": "T4"}) == pytest.approx({"total": 6, "gpu": 6})


def test_cpu_cells_stay_out_unless_a_side_asks_for_them():
    trials = exact(CORNERS | {("new", "cpu"): 50, ("old", "cpu"): 100})
    assert parts(trials, {"env": "old"}, {"env": "new"})["total"] == pytest.approx(4)
    assert parts(trials, {"gpu": "cpu"}, {"gpu": "T4"}) == pytest.approx({"total": 5, "gpu": 5})


def test_cpu_cells_do_not_link_two_hosts():
    trials = exact({("a", "G", "x"): 9, ("a", "H", "y"): 38.5, ("a", "cpu", "x"): 30, ("a", "cpu", "y"): 40})
    assert set(parts(trials, {"host": "y"}, {"host": "x"})) == {"total", "gpu+host"}
    assert set(parts(trials, {"host": "y", "gpu": "cpu"}, {"gpu": "G"})) == {"total", "gpu+host"}


def test_a_gap_between_two_like_cards_is_left_unexplained():
    trials = [
        exact({("a", "T4"): time}, device=card) for card, time in (("one", 1), ("two", 2), ("three", 9))
    ]
    assert parts(trials, {"device": "two"}, {"device": "one"}) == pytest.approx(
        {"total": 2, "unexplained": 2}
    )


def test_a_blank_driver_joins_the_factors_that_changed():
    trials = exact({("a", "G", "x", "384.111"): 9, ("a", "H", "y", None): 38.5})
    assert set(parts(trials, {"gpu": "H"}, {"gpu": "G"})) == {"total", "driver+gpu+host"}


@pytest.mark.parametrize(
    ("slow", "message"),
    [
        ({"gpu": "K90"}, "Did you mean 'K80'"),
        ({"gup": "K80"}, "Did you mean 'gpu'"),
        ({"environment": "old"}, "fit both"),
        ({"gpu": "P4"}, r"succeeded \(out of memory\)"),
        ({}, "at least one"),
    ],
)
def test_a_side_that_cannot_be_picked_is_refused(slow, message):
    trials = [exact(CORNERS), exact({("new", "P4"): 1}, status="out of memory")]
    with pytest.raises(orchestrator.UserError, match=message):
        orchestrator.explain(trials, slow, {"gpu": "T4"})
