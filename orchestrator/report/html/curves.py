"""Line charts: speed against batch size, and readings against time."""

import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from orchestrator.report.html.drawing import LINE_COLOURS, Chart, Section, canvas, inline, shown_of
from orchestrator.report.html.places import places

_MOST_BATCH_CHARTS = 6
_MOST_READING_CHARTS = 6
_READINGS = {  # title, and the factor to its unit
    "step_seconds": ("ms a step", 1e3),
    "utilisation": ("GPU utilisation, %", 1),
    "sm_clock_mhz": ("GPU clock, MHz", 1),
    "power_watts": ("power, W", 1),
    "temperature_c": ("temperature, °C", 1),
}


def batch_sizes(trials: pd.DataFrame) -> Section:
    charts = []
    scenarios = list(_batch_points(trials).groupby("scenario", sort=False))
    for scenario, points in scenarios[:_MOST_BATCH_CHARTS]:
        axes = _line_axes("batch size")
        axes.set_xscale("log", base=2)
        legend = dict(zip(points["label"].unique(), LINE_COLOURS, strict=False))
        for label, colour in legend.items():
            line = points[points["label"] == label].sort_values("batch_size")
            axes.plot(line["batch_size"], line["samples_per_second"], "o-", color=colour, markersize=4)
        sizes = sorted(points["batch_size"].unique())
        sizes = sizes[:: math.ceil(len(sizes) / 6)]
        axes.set_xticks(sizes, [f"{size:.0f}" for size in sizes])
        axes.minorticks_off()
        _start_at_zero(axes)
        title = f"{scenario}: samples a second{_of_lines(len(legend), points)}"
        charts.append(Chart(title, inline(axes), legend))
    note = (
        "Higher is faster; each point is a median. A line that keeps rising has too little work in a step. "
        "A larger batch may need more samples to learn as much."
    )
    return Section("Batch size", note + shown_of(len(charts), len(scenarios), "scenarios"), charts)


def telemetry(frame: pd.DataFrame) -> Section:
    charts: list[Chart] = []
    for case, readings in frame.groupby("case", sort=False):
        colours = dict(zip(readings["label"].unique(), LINE_COLOURS, strict=False))
        for reading, (title, factor) in _READINGS.items():
            points = readings[readings["reading"] == reading]
            lines = {label: points[points["label"] == label] for label in colours}
            legend = {label: colours[label] for label, line in lines.items() if len(line) > 1}
            if legend and len(charts) < _MOST_READING_CHARTS:
                axes = _line_axes("seconds into the timed window")
                for label, colour in legend.items():
                    axes.plot(
                        lines[label]["time"], lines[label]["value"] * factor, color=colour, linewidth=1.2
                    )
                _start_at_zero(axes)
                charts.append(Chart(f"{case}: {title}", inline(axes), legend))
    note = (
        "The last good trial of a few cells, as a sample. A reading that a device does not give is left out."
    )
    return Section("Over time", note, charts)


def _batch_points(trials: pd.DataFrame) -> pd.DataFrame:
    """Only variants that change nothing but the batch size, and only lines of two points or more."""
    known = trials.reindex(columns=["scenario", "environment", "batch_size", "samples_per_second"])
    same_job = trials["variant"].eq("base") | trials["variant"].str.fullmatch(r"batch-\w+")
    known = known[same_job & trials["status"].eq("ok")].dropna()
    labels = places(trials.loc[known.index]) + ", " + known["environment"]
    cells = known.assign(label=labels).groupby(["scenario", "label", "batch_size"], sort=False)
    points = cells["samples_per_second"].median().reset_index()
    points = points[points.duplicated(["scenario", "label"], keep=False)]
    return points.sort_values("samples_per_second", ascending=False).sort_values("scenario", kind="stable")


def _of_lines(shown: int, points: pd.DataFrame) -> str:
    total = points["label"].nunique()
    return f" (the fastest {shown} of {total})" if shown < total else ""


def _line_axes(across: str) -> Axes:
    axes = canvas(125, left=38, right=14, top=6, bottom=32)
    axes.set_xlabel(across)
    axes.grid(axis="y", linewidth=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
    return axes


def _start_at_zero(axes: Axes) -> None:
    """Or noise of a few percent would look like a collapse."""
    top = max(axes.dataLim.ymax, 0) * 1.08 or 1
    axes.set_ylim(0, top)
    if top >= 10_000:
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
