"""Reads what can be known of the user's own Python file without running it."""

import ast
import re
import tomllib
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path

from packaging.requirements import Requirement

from orchestrator.errors import UserError
from orchestrator.plan.limits import read_small_file

_MODEL_FUNCTIONS = {"build_model", "load_data"}
_METADATA = re.compile(r"^# /// script *$(.*?)^# /// *$", re.MULTILINE | re.DOTALL)  # PEP 723


@dataclass(frozen=True)
class UserFile:
    source: bytes
    gives_model: bool  # otherwise it is a training script
    packages: list[str]


def read(path: Path) -> UserFile:
    try:
        text = decode_source(read_small_file(path))
        tree = ast.parse(text)
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno or 1}: {error.msg}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    return UserFile(text.encode(), _gives_model(tree), _packages(path, text))


def _gives_model(tree: ast.Module) -> bool:
    """Many scripts have functions of those names too; a script also calls them when it is imported."""
    defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    on_import = [node for node in tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.If)]
    used = {node.id for statement in on_import for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return defined >= _MODEL_FUNCTIONS and "build_model" not in used


def _packages(path: Path, text: str) -> list[str]:
    block = _METADATA.search(text)
    if not block:
        return []
    try:
        wanted = tomllib.loads(re.sub(r"(?m)^# ?", "", block[1])).get("dependencies", [])
        if not isinstance(wanted, list):
            raise ValueError("`dependencies` must be a list")
        return [str(Requirement(item)) for item in wanted]
    except (ValueError, TypeError) as error:
        line = text.count("\n", 0, block.start()) + 1
        raise UserError(f"{path}, the `# /// script` block at line {line}: {error}") from error
