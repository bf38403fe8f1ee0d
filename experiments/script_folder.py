"""A copy of a script's folder, where it can read its relative paths and overwrite nothing of the user's."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Iterator

from experiments import protocol
from experiments.protocol import TrialFailure

MAX_COPIED_BYTES = 10**9
MAX_ENTRIES = 100_000
_NOT_INPUT = {".git", ".hg", "__pycache__", "node_modules"}
# What marks a virtual environment, a conda prefix and a stored run.
_MARKS_OF_NO_INPUT = ("pyvenv.cfg", "conda-meta", "trials.jsonl")


def working_copy(script: Path, target: Path) -> Path:
    source = script.parent.resolve()
    target.mkdir()
    target = target.resolve()
    entries = _entries(source, scratch=target.parent)
    files = [path for path in entries if path.is_file() and not path.is_symlink()]
    linked = _too_large_to_copy(files, source)
    for path in entries:
        copy = target / path.relative_to(source)
        if path == source / script.name:
            shutil.copyfile(path, copy)  # even if a link: the script writes beside its `__file__`
        elif path.is_symlink() or path in linked:
            copy.symlink_to(path if path in linked else _link_target(path, source, target))
        elif path.is_dir():
            copy.mkdir()
        elif path.is_file() and os.access(path, os.R_OK):
            shutil.copy2(path, copy)
            copy.chmod(copy.stat().st_mode | 0o200)
    return target


def _entries(source: Path, scratch: Path) -> list[Path]:
    entries = []
    for path in _walk(source, scratch):
        entries.append(path)
        if len(entries) > MAX_ENTRIES:
            raise _refusal(source, f"more than {MAX_ENTRIES:,} files")
    return entries


def _walk(source: Path, scratch: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(source):
        folders[:] = [name for name in folders if _may_hold_input(Path(parent, name), scratch)]
        yield from (Path(parent, name) for name in folders + files)


def _may_hold_input(folder: Path, scratch: Path) -> bool:
    marked = any(os.path.exists(folder / mark) for mark in _MARKS_OF_NO_INPUT)
    return not (marked or folder.name in _NOT_INPUT or folder == scratch)


def _too_large_to_copy(files: list[Path], source: Path) -> set[Path]:
    """Past the limit, the largest files are linked. That is safe only if they cannot be written to."""
    sizes = {path: path.stat().st_size for path in files}
    copied = sum(sizes.values())
    linked: set[Path] = set()
    for path in sorted(files, key=lambda path: -sizes[path]):
        if copied <= MAX_COPIED_BYTES:
            return linked
        if not os.access(path, os.W_OK):
            linked.add(path)
            copied -= sizes[path]
    if copied > MAX_COPIED_BYTES:
        remedy = "Make the large inputs read-only (chmod -R a-w), so that they can be linked. "
        raise _refusal(source, f"more than {MAX_COPIED_BYTES / 1e9:g} GB of writable files", remedy)
    return linked


def _link_target(link: Path, source: Path, target: Path) -> Path:
    """A link within the folder must lead into the copy, not back to the original."""
    final = Path(os.path.realpath(link))
    return target / final.relative_to(source) if source in (final, *final.parents) else final


def _refusal(source: Path, excess: str, remedy: str = "") -> TrialFailure:
    return TrialFailure(
        protocol.USER_ERROR,
        f"A script runs in a copy of its folder, and {source} holds {excess}. {remedy}"
        "A script in a folder of its own can reach other data by an absolute path, with --runtime native.",
    )
