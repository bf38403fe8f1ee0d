"""Puts the answer, the charts that the document's frames allow, and its blocks on one page."""

from importlib.metadata import version
from itertools import takewhile

from jinja2 import Environment, PackageLoader, StrictUndefined

from orchestrator.report.document import Bullets, Document, Heading, Paragraph
from orchestrator.report.html import bars, curves, heat_map, provenance
from orchestrator.report.html.drawing import house_style
from orchestrator.report.text import printable

_SECTIONS = (
    ("ratios", bars.ratios),
    ("trials", heat_map.section),
    ("effects", bars.effects),
    ("parts", bars.parts),
    ("trials", curves.batch_sizes),
    ("telemetry", curves.telemetry),
    ("cost", bars.cost),
)
_MOST_TABLE_ROWS = 300


def render(document: Document) -> str:
    frames = {name: frame for name, frame in document.frames.items() if not frame.empty}
    with house_style():
        sections = [draw(frames[name]) for name, draw in _SECTIONS if name in frames]
    sections = [section for section in sections if section.charts]
    # What qualifies the answer must be read before any chart.
    opening = list(takewhile(lambda block: isinstance(block, Paragraph | Bullets), document.blocks))
    blocks = document.blocks[len(opening) :]
    if sections and blocks and not isinstance(blocks[0], Heading):
        blocks = [Heading("The figures"), *blocks]
    if "trials" in frames:
        blocks += provenance.blocks(frames["trials"])
    template = _templates().get_template("page.html")
    return template.render(
        document=document,
        opening=opening,
        sections=sections,
        blocks=blocks,
        most_rows=_MOST_TABLE_ROWS,
        version=version("orchestrate"),
    )


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("orchestrator.report.html", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    return templates
