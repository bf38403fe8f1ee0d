import re
from html import unescape

import pandas as pd

import orchestrator
from orchestrator.report import html
from orchestrator.report.document import Document, Table
from orchestrator.store import telemetry_frame
from orchestrator.store.records import Details
from tests.support.runs import write_run


def chart(page, title):
    """The words in the chart of that title."""
    drawn = page.split(f"<figcaption>{title}</figcaption>")[1].split("</figure>")[0]
    return [unescape(text) for text in re.findall(r"<text[^>]*>([^<]*)</text>", drawn)]


def test_a_comparison_has_its_sections_in_order(pages):
    headings = re.findall(r"<h2[^>]*>([^<]*)", pages["compare"].read_text())
    assert headings[:6] == [
        *("Environment by device", "Ratios of time", "The split of the gap"),
        *("Batch size", "Over time", "Cost and energy"),
    ]
    assert headings[-1] == "Provenance"


def test_the_heat_map_gives_each_cells_time_and_its_ratio_to_the_fastest(pages):
    words = " ".join(chart(pages["compare"].read_text(), "cnn-cifar"))
    for cell in ("18.0 s 1.00x", "27.0 s 1.50x", "36.0 s 2.00x", "54.0 s 3.00x", "out of memory"):
        assert cell in words


def test_a_report_charts_its_effects_its_gap_and_the_cost_of_a_priced_run(pages):
    page = pages["report"].read_text()
    assert ">Effects</h2>" in page
    split = re.findall(r">([^<]+)</text>", page.split(">The split of the gap</h2>")[1].split("</figure>")[0])
    assert [word.split()[0] for word in split[-6:]] == [
        *("environment", "1.50x", "gpu+host", "2.00x", "total", "3.00x"),
    ]
    # 18 s, 27 s and 180 s at 3 an hour; the run without a price has no bar.
    assert chart(page, "cnn-cifar: cost per epoch")[1::2] == ["0.0150", "0.0225", "0.150"]


def test_a_table_of_rates_is_drawn_as_rates():
    table = pd.DataFrame({"scenario": "cnn", "environment": "tf", "gpu": ["A", "B"]})
    trials = orchestrator.load(table.assign(samples_per_second=[500, 250]))
    page = html.render(Document("", "", frames={"trials": trials}))
    assert chart(page, "cnn")[-4:] == ["500/s", "1.00x", "250/s", "2.00x"]


def test_a_long_table_is_cut_and_says_so():
    page = html.render(Document("", "", [Table(["n"], [[str(number)] for number in range(301)])]))
    assert page.count("<td") == 300
    assert "The first 300 of 301 rows" in page


def test_a_short_stall_survives_the_thinning_of_a_long_series(tmp_path):
    steps = [1.0] * 1200
    steps[7] = 101.0
    details = Details(series={"step_times": list(range(1200)), "step_seconds": steps})
    trials = [{"metrics": {"seconds": 1}, "details": details}]
    runs = [write_run(tmp_path / name / "run", {("cnn", "tf", "T4"): trials}) for name in "ab"]
    lines = telemetry_frame.frame(runs).groupby("label")["value"]
    assert (list(lines.size()), list(lines.max())) == ([120, 120], [11, 11])


def test_an_effect_is_drawn_for_each_device_only_where_they_disagree():
    effects = pd.DataFrame(
        [
            *[("alike", within, 1.2) for within in ("", "K80", "T4")],
            *[("reversed", within, ratio) for within, ratio in (("", 1), ("K80", 2), ("T4", 0.5))],
        ],
        columns=["scenario", "within", "ratio"],
    ).assign(variant="base", factor="environment", level="new", reference="old")
    effects = effects.assign(low=effects["ratio"] * 0.99, high=effects["ratio"] * 1.01)
    page = html.render(Document("", "", frames={"effects": effects, "parts": pd.DataFrame()}))
    labels = [word for word in chart(page, "environment") if not word[0].isdigit()]
    assert labels == ["alike", "reversed", "reversed, K80", "reversed, T4"]
