"""Single values of a row: names, texts and times."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from amr_core.core.errors import AmrError
from amr_core.core.spans import Array
from amr_core.formats import columns
from amr_core.formats.rows import Place, Row

Qid = str | int

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)")
_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f]")  # terminal colours too
_NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,:]*(\s\d{3}\b[\d.,]*)*(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS_SPACE = re.compile(r"(?<=\d) (?=\d{3}\b)")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


def required(row: Row, names: Sequence[str], place: Place) -> Any:
    """The value under the first of `names` that the row has."""
    key = names[0] if names[0] in row else columns.find(row, names)
    if key is None:
        raise missing(names, row, place)
    if row[key] is None or not str(row[key]).strip():
        raise AmrError(f"{place}: {key!r} is empty.")
    return row[key]


def missing(names: Sequence[str], header: Iterable[str], place: Place) -> AmrError:
    wanted = " or ".join(map(repr, names[:2]))
    return AmrError(f"{place}: found no {wanted} among the fields {list(header)}.")


def clean_text(value: object) -> str:
    """Text in one spelling, so that labels which look equal are equal."""
    return " ".join(_CONTROLS.sub(" ", unicodedata.normalize("NFC", str(value))).split())


def new_qid(value: object, place: Place, seen: dict[str, Place]) -> Qid:
    """Check a query id and note it in `seen`. Ids are compared as text, so 7 is "7"."""
    if isinstance(value, float) and value.is_integer():  # as pandas writes a column with gaps
        value = int(value)
    if not isinstance(value, str | int):
        raise AmrError(f"{place}: a qid is text or a whole number, not {value!r}.")
    if str(value) in seen:
        raise AmrError(f"{place}: qid {value!r} was already used on line {seen[str(value)].line}.")
    seen[str(value)] = place
    return value


def number(value: Any, place: Place) -> float:
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not math.isfinite(result):
        raise AmrError(f"{place}: {value!r} is not a plain number, such as 1234.5.")
    return result


def seconds(cell: str, place: Place) -> float:
    """A typed time: 62.5, 62,5, 1:02.5 or 0:01:02.5. See `check_decimal_marks` for commas."""
    text = _THOUSANDS_SPACE.sub("", unicodedata.normalize("NFKC", cell))
    if "." not in text and text.count(",") == 1:
        text = text.replace(",", ".")
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, rest = map(float, clock.groups("0"))
        return 3600 * hours + 60 * minutes + rest
    return number(text, place)


def is_time(cell: str) -> bool:
    """Whether a cell is meant as a time or another number, though it may not be a valid one."""
    return bool(_NUMERIC.fullmatch(unicodedata.normalize("NFKC", cell)))


def frequencies(low: object, high: object, place: Place) -> tuple[float, float] | None:
    """A range in Hz. Audacity writes -1 for a bound that is not set."""
    if low in (None, "") or high in (None, ""):
        return None
    bottom, top = (seconds(str(cell), place) for cell in (low, high))
    return (max(bottom, 0), top) if max(bottom, 0) < top else None


def check_decimal_marks(cells: Iterable[tuple[Place, str]]) -> None:
    """Refuse a file whose times leave it open whether a mark is decimal or groups thousands."""
    marked = [(place, cell) for place, cell in cells if "," in cell or "." in cell]
    commas = [(place, cell) for place, cell in marked if "," in cell]
    if not commas:
        return
    place, cell = commas[0]
    if points := [(place, cell) for place, cell in marked if "." in cell]:
        raise AmrError(
            f"{points[0][0]}: times mix points ({points[0][1]!r}) and commas ({cell!r} on line "
            f"{place.line}); use one decimal mark and no thousands separator."
        )
    if all(_MAYBE_THOUSANDS.fullmatch(cell) for _, cell in commas):
        raise AmrError(
            f"{place}: {cell!r} could be a decimal or thousands; write "
            f"{cell.replace(',', '.')} or {cell.replace(',', '')}."
        )


def windows(value: object, widths: Sequence[int], place: Place) -> Array:
    """A JSON list of windows as an array [n, width], for one of the `widths`."""
    if isinstance(value, list):
        for width in widths:
            if all(isinstance(window, list) and len(window) == width for window in value):
                numbers = [number(each, place) for window in value for each in window]
                return np.array(numbers, dtype=float).reshape(-1, width)
    shape = "[start, end, score]" if 3 in widths else "[start, end]"
    raise AmrError(f"{place}: windows must be a list of {shape} lists.")
