"""Rows of JSON, JSON Lines and delimited text, each with the line on which it starts."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from amr_core.core.errors import AmrError

Row = dict[str, Any]

_BETWEEN_OBJECTS = re.compile(r"[\s,]*")


@dataclass(frozen=True)
class Place:
    """A line of a file, as messages name it."""

    path: Path
    line: int

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}"


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 or UTF-32 text, with every kind of line end as a newline."""
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        place = Place(path, len(data[: error.start + 1].splitlines()))
        raise AmrError(f"{place}: this is not Unicode text; save the file as UTF-8.") from None
    return re.sub(r"\r\n?", "\n", text)


def read_rows(path: Path) -> Iterator[tuple[int, Row]]:
    """Yield (line number, row) from JSON Lines, a JSON list, or a table with a header.

    A table's column names come in lower case, and its cells as stripped text, "" where blank.
    """
    text = read_text(path)
    if path.suffix.lower() in (".json", ".jsonl") or text.lstrip().startswith(("{", "[")):
        return _objects(path, text)
    return _table(path, text)


def _objects(path: Path, text: str) -> Iterator[tuple[int, Row]]:
    text = text.rstrip()
    if text.lstrip().startswith("[") and text.endswith("]"):
        # Without its brackets a list is a run of objects, as JSON Lines is.
        text = text[:-1].replace("[", " ", 1)
    decoder = json.JSONDecoder()
    line, counted, end = 1, 0, 0
    while (gap := _BETWEEN_OBJECTS.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", counted, gap.end())
        counted = gap.end()
        try:
            row, end = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            raise AmrError(
                f"{Place(path, line)}: the row is not valid JSON "
                f"({error.msg}: line {error.lineno}, column {error.colno})."
            ) from None
        if not isinstance(row, dict):
            raise AmrError(f"{Place(path, line)}: each row must be a JSON object, in braces.")
        yield line, row


def _table(path: Path, text: str) -> Iterator[tuple[int, Row]]:
    records = _records(path, text)
    header_line, header = next(records, (0, []))
    names = [name.lower() for name in header]
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise AmrError(f"{Place(path, header_line)}: two columns are named {twice[0]!r}.")
    for line, cells in records:
        if len(cells) > len(names):
            raise AmrError(
                f"{Place(path, line)}: {len(cells)} cells, but the header on line {header_line} "
                f"has {len(names)}; start with the column names, and quote cells with separators."
            )
        cells += [""] * (len(names) - len(cells))
        yield line, {name: cell for name, cell in zip(names, cells, strict=True) if name}


def _records(path: Path, text: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, without their empty last cells."""
    first = text.lstrip().partition("\n")[0]
    separator = max(",;\t", key=first.count)
    text = re.sub(r"\Asep=.\n", "\n", text)  # Excel's hint, which has just been taken
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise AmrError(f"{Place(path, line)}: check the row's quotes ({error}).") from None
