import re
from typing import Annotated

import typer

from orchestrator.cli.output import Output, emit, format_option
from orchestrator.cli.report import Sources
from orchestrator.errors import UserError

_HELP = "What picks the {} side, such as gpu=T4. Repeat it, or join pairs with commas."
_NEXT_PAIR = re.compile(r",\s*(?=\w+\s*=)")


def explain(
    sources: Sources,
    slow: Annotated[list[str], typer.Option(metavar="KEY=VALUE", help=_HELP.format("slow"))],
    fast: Annotated[list[str], typer.Option(metavar="KEY=VALUE", help=_HELP.format("fast"))],
    format: Annotated[str, format_option("table", "json", "csv", "markdown", "html")] = "table",
    output: Output = None,
) -> None:
    """Split one gap into the factors that changed: environment, driver, GPU and host."""
    for source in sources:
        if re.match(r"\w+=", str(source)) and not source.exists():
            raise UserError(f"{source} is not a source. Put --slow or --fast before every KEY=VALUE.")
    selections = _pairs(slow, "--slow"), _pairs(fast, "--fast")

    from orchestrator.api import attribution
    from orchestrator.report import explanation
    from orchestrator.store.sources import load, read_runs

    trials = load(sources)
    sides = attribution.sides(trials, *selections)
    parts = attribution.explained(trials, *sides)
    emit(explanation.document(trials, parts, sides, selections, read_runs(sources)), format, output)


def _pairs(texts: list[str], flag: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in (pair for text in texts for pair in _NEXT_PAIR.split(text)):
        key, _, value = (part.strip() for part in text.partition("="))
        if not key or not value:
            raise UserError(f"{flag} takes KEY=VALUE, such as gpu=T4, and not {text!r}.")
        if pairs.setdefault(key, value) != value:
            raise UserError(f"{flag} gives {key} twice, as {pairs[key]!r} and {value!r}. Keep one.")
    return pairs
