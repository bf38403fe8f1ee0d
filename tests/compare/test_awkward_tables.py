"""Small tables on which a plain reading would name the wrong winner or cause."""

import orchestrator
from orchestrator.report.comparison import cautions
from tests.support.small_tables import cell, table

CPU = cell(100, environment="old", gpu="cpu")


def compared(local, cloud):
    return orchestrator.compare({"local": local, "cloud": cloud}, price={"local": 1, "cloud": 1})


def test_an_environment_that_only_the_cpu_lacks_still_counts():
    local = table(cell(10, environment="old", gpu="K80"), cell(10, environment="new", gpu="K80"), CPU)
    cloud = table(cell(12, environment="old"), cell(5, environment="new"))
    assert list(compared(local, cloud).best["best"]) == ["cloud", "cloud"]


def test_gpus_that_share_no_environment_have_no_winner():
    local, cloud = table(cell(10, environment="old", gpu="K80"), CPU), table(cell(2, environment="new"), CPU)
    assert set(compared(local, cloud).best["doubt"]) == {"no environment in common"}


def test_a_driver_that_is_not_recorded_is_pointed_out():
    notes = cautions.notes(compared(table(cell(10)), table(cell(15))))
    assert any(note.startswith("No driver is recorded for local and cloud") for note in notes)
