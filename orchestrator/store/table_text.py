"""From a file to cells of text: finds the separator and the header, and keeps each row's number."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from operator import ne
from pathlib import Path

import pandas as pd

from orchestrator.errors import UserError

REQUIRED = ("scenario", "environment", "gpu")
TIMES = ("seconds", "samples_per_second")
OPTIONAL = (
    "variant",
    "host",
    "host_id",
    "driver",
    "run",
    "round",
    "batch_size",
    "samples",
    "device",
    "status",
)
KNOWN = (*REQUIRED, *TIMES, *OPTIONAL)

MOST_BYTES = 200_000_000
MOST_ROWS = 1_000_000
MOST_COLUMNS = 200
_DEEPEST_HEADER = 100  # lines of title and notes above it
_LONGEST_HEADER = 100_000
_SEPARATORS = ",;\t| "
_BY_LETTERS = {name.replace("_", ""): name for name in KNOWN} | {
    "samplespersec": "samples_per_second",
    "sampless": "samples_per_second",
    "samplessec": "samples_per_second",
    "samplessecond": "samples_per_second",
    "secondss": "seconds",
}
_RULE = re.compile(r"[\s:+=|`-]*")  # also the line under a Markdown header, and a fence


@lru_cache(maxsize=1024, typed=True)
def column_name(text: object) -> str:
    words = re.findall(r"[^\W_]+", str(text).lower())
    return _BY_LETTERS.get("".join(words), "_".join(words))


def read_cells(path: Path) -> tuple[pd.DataFrame, str]:
    """The cells under the header, indexed by line number, and the separator."""
    text = _text(path)
    skipped, separator = _find_header(text)
    records = _records(text, skipped, separator)
    header = [column_name(field) for field in next(records)[1]]
    if len(header) > MOST_COLUMNS:
        raise UserError(f"it has {len(header):,} columns, and the limit is {MOST_COLUMNS}.")
    rows = {line: fields for line, fields in records if _is_data(fields, header)}
    _fit_to_header(rows, header, separator)
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype=object), separator


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = b"" if (large := path.stat().st_size > MOST_BYTES) else file.read(MOST_BYTES + 1)
        if large or len(content) > MOST_BYTES:
            raise UserError(f"it is larger than the limit of {MOST_BYTES // 10**6} MB. Split it by scenario.")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise UserError(f"it cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UserError(f'row {line} is not UTF-8 text. Save the table as "CSV UTF-8".') from error
    if "\0" in text:
        raise UserError('it is not UTF-8 text. Save the table as "CSV UTF-8".')
    if not text.strip():
        raise UserError("it is empty.")
    if max(text.count("\n"), text.count("\r")) > MOST_ROWS + _DEEPEST_HEADER:
        raise UserError(f"it has more than the limit of {MOST_ROWS:,} rows. Split it by scenario.")
    return text


def _find_header(text: str) -> tuple[int, str]:
    """The line and separator that give the most known column names; the first such line wins."""
    best = (0, 0, _SEPARATORS[0])
    for number, line in enumerate(islice(io.StringIO(text, newline=""), _DEEPEST_HEADER)):
        for separator in _SEPARATORS:
            fields = next(
                csv.reader([line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True), []
            )
            known = len({column_name(field) for field in fields} & set(KNOWN))
            if separator == " " and known <= len(fields) / 2:
                continue  # a title that speaks of scenarios and GPUs
            if known > best[0]:
                best = (known, number, separator)
    if not best[0]:
        raise UserError(
            "it has no header row. A timing table needs the columns scenario, environment, gpu, "
            "and seconds or samples_per_second."
        )
    return best[1:]


def _records(text: str, skipped: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = islice(io.StringIO(text, newline=""), skipped, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    first = skipped + 1
    try:
        for fields in reader:
            yield first, fields
            first = skipped + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"row {first} cannot be read ({error}). Is a quotation mark left open?") from error


def _is_data(fields: list[str], header: list[str]) -> bool:
    joined = "".join(fields)
    if _RULE.fullmatch(joined):
        return False
    if joined.startswith("#") and sum(map(bool, fields)) < len(REQUIRED) + 1:
        return False
    # Files joined end to end repeat their header.
    return len(fields) != len(header) or any(map(ne, map(column_name, fields), header))


def _fit_to_header(rows: dict[int, list[str]], header: list[str], separator: str) -> None:
    """Empty fields at a row's end are harmless only if they cannot mean that the columns have shifted."""
    width = len(header)
    named = max(place + 1 for place, name in enumerate(header) if name)
    usual = Counter(map(len, rows.values())).most_common(1)[0][0] if rows else width
    for line, fields in rows.items():
        if len(fields) == width == named:
            continue
        if "".join(fields[named:]).strip() or len(fields) > max(width, usual):
            hint = " Put quotation marks around a value that holds the separator"
            raise UserError(
                f"row {line} has {len(fields)} values, but the header names {named} columns.{hint}"
                + (", or write decimals with a point." if separator == "," else ".")
            )
        if len(fields) < named:
            hint = " Is a quotation mark left open?" if "\n" in "".join(fields) else ""
            raise UserError(
                f"row {line} has {len(fields)} of the {named} values that the header names. "
                f"Complete the row or delete it.{hint}"
            )
        rows[line] = [*fields, *[""] * width][:width]
