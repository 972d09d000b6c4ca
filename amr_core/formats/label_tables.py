"""Labels in tables with a header: users' own, Raven's, BirdNET's, Reaper's and our exports."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path, PureWindowsPath

from amr_core.core.errors import AmrError
from amr_core.formats import columns, fields
from amr_core.formats.events import AUDIO_SUFFIX, Event, marker_query, vid_of_label_file
from amr_core.formats.rows import Place, Row

Rows = Sequence[tuple[Place, Row]]

_EXTENSION = re.compile(r"\.(?=\d*[a-z])[a-z\d]{2,4}$", re.IGNORECASE)
_FORMULA_GUARD = re.compile(r"""^'(?=[=+@"-])""")  # our exports add it for spreadsheets
_FILE_OFFSET = ("file_offset",)
# Raven's own columns of text; its measurements are numbers.
_RAVEN_TEXT = re.compile(r"view|(begin|end)_.*")
_TOTALS = ("total", "totals", "sum")


def table_events(path: Path, rows: Rows, need_windows: bool) -> list[Event]:
    """One event a row."""
    fields.check_decimal_marks(
        (place, str(row[key]))
        for place, row in rows
        for key in columns.find_all(row, (*columns.START, *columns.END, *_FILE_OFFSET))
    )
    header = list(dict.fromkeys(key for _, row in rows for key in row))
    is_raven = len(columns.find_all(header, ("selection", "begin_time"))) == 2
    query_key = _query_column(rows, header, is_raven)
    events = []
    for (place, row), vid in zip(rows, _vids(path, rows, header), strict=True):
        query = _FORMULA_GUARD.sub("", fields.clean_text(row.get(query_key) or ""))
        if not query and any(str(cell).lower() in _TOTALS for cell in row.values()):
            continue
        window = _window(row, place, need_windows)
        if not vid:
            raise AmrError(f"{place}: the recording's name is empty.")
        # A row with only a file is a recording without labels, as in DCASE's lists.
        if not (query or is_raven) and (window or not columns.find(header, columns.START)):
            raise AmrError(f"{place}: {query_key!r} is empty.")
        if is_raven and query == "nocall":  # BirdNET's row for a recording without detections
            events.append(Event(place, vid))
            continue
        if "#" in row:  # Reaper's regions
            query = marker_query(query)
        events.append(Event(place, vid, query, window, _frequencies(row, place), row.get("qid")))
    if is_raven and not columns.find(header, _FILE_OFFSET):
        _check_times_are_per_file(path, events)
    return events


def _query_column(rows: Rows, header: list[str], is_raven: bool) -> str:
    """The first column of a known name that holds anything. Raven's users name theirs freely."""
    keys = columns.find_all(header, columns.QUERY)
    if is_raven and not any(row.get(key) for key in keys for _, row in rows):
        texts = [
            key
            for key in header
            if not (
                _RAVEN_TEXT.fullmatch(columns.normalised(key)) or columns.find([key], columns.FILE)
            )
            and any(row.get(key) and not fields.is_time(str(row[key])) for _, row in rows)
        ]
        remarks = columns.find_all(texts, columns.REMARK)
        keys = [key for key in texts if key not in remarks] or remarks[:1] or keys[:1]
        if len(keys) > 1:
            raise AmrError(
                f"{rows[0][0].path}: any of the columns {keys} could hold the labels; "
                "rename the right one to 'Annotation'."
            )
    if not keys:
        raise fields.missing(columns.QUERY, header, rows[0][0])
    return next((key for key in keys if any(row.get(key) for _, row in rows)), keys[0])


def _vids(path: Path, rows: Rows, header: list[str]) -> Iterator[str]:
    """Each row's recording. A table that names none is about the recording of its own name."""
    key = "vid" if "vid" in header else columns.find(header, columns.FILE)
    key = key or next((k for k, cell in rows[0][1].items() if AUDIO_SUFFIX.search(str(cell))), None)
    names = FileNames()
    for place, row in rows:
        if key is None:
            yield vid_of_label_file(path)
        else:
            cell = "" if row.get(key) is None else str(row[key])
            yield cell if key == "vid" else names.vid(cell, place)


class FileNames:
    """Turns a list's paths into vids, and refuses two recordings that would get the same one."""

    def __init__(self) -> None:
        self._files: dict[str, PureWindowsPath] = {}  # this kind of path splits at either slash

    def vid(self, cell: str, place: Place) -> str:
        file = PureWindowsPath(_FORMULA_GUARD.sub("", cell))
        vid = _EXTENSION.sub("", file.name)
        if self._files.setdefault(vid, file).parent != file.parent:
            raise AmrError(f"{place}: two recordings are named {vid!r}; rename one.")
        return vid


def _window(row: Row, place: Place, is_needed: bool) -> tuple[float, float] | None:
    def seconds(names: Sequence[str]) -> float:
        return fields.seconds(str(fields.required(row, names, place)), place)

    has_length = not columns.find(row, columns.END) and columns.find(row, columns.LENGTH)
    has_length = has_length and columns.find(row, columns.START)
    second = columns.LENGTH if has_length else columns.END
    keys = [key for names in (columns.START, second) if (key := columns.find(row, names))]
    if all(row[key] in (None, "") for key in keys) and (len(keys) == 2 or not is_needed):
        return None
    start = seconds(columns.START)
    end = round(start + seconds(second), 9) if has_length else seconds(second)
    # Raven's begin and end times run on through a sequence of files.
    if (key := columns.find(row, _FILE_OFFSET)) and row[key] != "":
        offset = seconds(_FILE_OFFSET)
        return offset, round(offset + end - start, 9)
    return start, end


def _frequencies(row: Row, place: Place) -> tuple[float, float] | None:
    low, high = (columns.find(row, names) for names in (columns.LOW, columns.HIGH))
    return fields.frequencies(row[low], row[high], place) if low and high else None


def _check_times_are_per_file(path: Path, events: list[Event]) -> None:
    """Times that run on through a sequence never go back to an earlier file."""
    extents: dict[str, list[float]] = {}
    for event in events:
        if event.window:
            extents.setdefault(event.vid, []).append(event.window[0])
    ordered = sorted((min(starts), max(starts)) for starts in extents.values())
    if len(ordered) > 1 and all(first[1] < second[0] for first, second in pairwise(ordered)):
        raise AmrError(
            f"{path}: the times seem to run on through several recordings; "
            "add the measurement 'File Offset (s)' in Raven, and save the table again."
        )
