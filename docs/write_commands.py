"""Rewrites the reference in commands.md from the command's own help: python -m docs.write_commands"""

from pathlib import Path
from typing import Any

from typer.main import get_command

from orchestrator.cli.main import app

PAGE = Path(__file__).with_name("commands.md")
MARK = "<!-- The rest is written by `python -m docs.write_commands`. -->\n"


def page() -> str:
    group: Any = get_command(app)
    sections = [_section(name, command) for name, command in group.commands.items()]
    return "\n".join([PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK, *sections])


def _section(name: str, command: Any) -> str:
    context = command.context_class(command, info_name=name)
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = [f"| `{_cell(flags)}` | {_cell(meaning)} |" for flags, meaning in records]
    usage = " ".join(["orchestrate", name, *command.collect_usage_pieces(context)])
    table = ["", "| | |", "|---|---|", *rows] if rows else []
    return "\n".join([f"## {name}", "", f"`{usage}`", "", command.help, *table, ""])


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
