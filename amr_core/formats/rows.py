"""Rows of JSON, JSON Lines and delimited text, each with the line on which it starts."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from amr_core.core.errors import AmrError
from amr_core.formats import columns

Row = dict[str, Any]

_SEPARATORS = ",;\t"
_MOST_TITLE_LINES = 50
_LONGEST_HEADER = 10_000  # characters
_UNIT = re.compile(r"-?|[(\[]?(s|secs?|seconds|hz)[)\]]?", re.IGNORECASE)
_CODE_FENCE = re.compile(r"^```\w*$", re.MULTILINE)  # comes along when text is copied from a page
_BETWEEN_OBJECTS = re.compile(r"[\s,]*")


@dataclass(frozen=True)
class Place:
    """A line of a file, as messages name it."""

    path: Path
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}" if self.line else str(self.path)


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 or UTF-32 text, with every kind of line end as a newline."""
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        place = Place(path, len(data[: error.start + 1].splitlines()))
        raise AmrError(f"{place}: this is not Unicode text; save the file as UTF-8.") from None
    return _CODE_FENCE.sub("", re.sub(r"\r\n?", "\n", text))


def read_rows(path: Path) -> Iterator[tuple[int, Row]]:
    """Yield (line number, row) from JSON Lines, a JSON list, or a table with a header.

    A table's column names come in lower case, and its cells as stripped text, "" where blank.
    Titles above the header and a row of units are left out.
    """
    return parse_rows(path, read_text(path))


def parse_rows(path: Path, text: str) -> Iterator[tuple[int, Row]]:
    return _objects(path, text) if is_json(path, text) else _table(path, text)


def is_json(path: Path, text: str) -> bool:
    return path.suffix.lower() in (".json", ".jsonl") or bool(re.match(r"\s*(\{|\[\s*[{\]])", text))


def has_header(text: str) -> bool:
    return _find_header(text)[0] > 1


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
    _, separator, titles = _find_header(text)
    *above, rest = text.split("\n", titles)
    records = _records(path, rest, separator, titles + 1)
    header_line, header = next(records, (0, []))
    for line, title in enumerate(above, 1):
        cells = title.strip(separator).split(separator)
        if len(cells) >= max(3, len(header)) and any(cell[:1].isdigit() for cell in cells):
            raise AmrError(f"{Place(path, line)}: move this row below the header.")
    names = [name.lower() for name in header]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise AmrError(f"{Place(path, header_line)}: two columns are named {twice[0]!r}.")
    for line, cells in records:
        # Tables that were joined repeat their header.
        if cells == header or all(map(_UNIT.fullmatch, cells)):
            continue
        if len(cells) > len(names):
            raise AmrError(
                f"{Place(path, line)}: {len(cells)} cells, but the header on line {header_line} "
                f"has {len(names)}; name every column, and quote cells that hold {separator!r}."
            )
        cells += [""] * (len(names) - len(cells))
        yield line, {name: cell for name, cell in zip(names, cells, strict=True) if name}


def _find_header(text: str) -> tuple[int, str, int]:
    """The first line with the most known column names: their count, its separator, its index."""
    lines = text.split("\n", _MOST_TITLE_LINES)[:_MOST_TITLE_LINES]
    options = [
        (columns.count_known(line[:_LONGEST_HEADER].split(separator)), separator, index)
        for index, line in enumerate(lines)
        if line.strip(_SEPARATORS + " ")
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True)
    ]
    return max(options, key=lambda option: option[0], default=(0, ",", 0))


def _records(path: Path, text: str, separator: str, first: int) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, without their empty last cells. `first` is the first's line."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        raise AmrError(f"{Place(path, line)}: check the row's quotes ({error}).") from None
