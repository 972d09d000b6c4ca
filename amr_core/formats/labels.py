"""Queries and their true windows, from published data sets and from users' own files."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np

from amr_core.core.errors import AmrError
from amr_core.core.spans import Array
from amr_core.formats import fields
from amr_core.formats.rows import Place, Row, read_rows, read_text

log = logging.getLogger(__name__)

# Column names, the preferred one first.
FILE = ("file", "filename", "file_name", "path", "file_path", "audio", "audio_file", "recording")
START = ("start", "start_time", "begin", "begin_time", "onset", "from", "tmin")
END = ("end", "end_time", "stop", "stop_time", "offset", "to", "tmax")
QUERY = (
    *("query", "label", "caption", "event_label", "annotation"),
    *("description", "text", "event", "sound", "class"),
)

# CASTELLA's durations are rounded down, and hundreds of its windows end just after them.
OVERRUN = 2.0  # seconds

_EXTENSION = re.compile(r"\.(?=\d*[a-z])[a-z\d]{2,4}$", re.IGNORECASE)
_QUOTED = re.compile(r'^"([^"]*)"$')
# What our own exports add to a text, so that a corrected export reads as labels.
_FORMULA_GUARD = re.compile(r"^'(?=[=+@-])")
_EXPORTED_SCORE = re.compile(r" \([01]\.\d\d\)$")


@dataclass(frozen=True, eq=False)
class Label:
    """A query on a recording, and where it is answered. No windows: the sound is absent."""

    qid: str | int
    query: str
    vid: str  # the audio file's stem
    duration: float | None
    windows: Array  # [n, 2]: start, end in seconds


@dataclass(frozen=True)
class _Event:
    """A line of a table or label track, with its times still as typed."""

    place: Place
    vid: str
    query: str
    times: tuple[str, ...]  # start and end, or nothing
    qid: fields.Qid | None = None


_Found = tuple[Label, Place, list[Place]]  # with the place of the query and of each window


def read_labels(path: Path) -> list[Label]:
    """Read a label file, or a folder of recordings with an Audacity track beside each.

    A window that cannot be right is mended or dropped, with a warning that names its line.
    """
    labels = []
    for label, place, places in _read(path, need_windows=True):
        mended = _mended(label, places)
        if len(label.windows) and not len(mended.windows):
            # Keeping it would claim that the sound is absent.
            log.warning("%s: dropped the query %r, which has no window left.", place, label.query)
        else:
            labels.append(mended)
    if not labels:
        raise AmrError(f"{path} holds no usable labels.")
    return labels


def read_queries(path: Path) -> list[Label]:
    """Read the same files as `read_labels`, but also those that give no windows."""
    queries = [_mended(label, places) for label, _, places in _read(path, need_windows=False)]
    if not queries:
        raise AmrError(f"{path} holds no queries.")
    return queries


def _read(path: Path, need_windows: bool) -> Iterator[_Found]:
    seen: dict[str, Place] = {}
    for found in _by_layout(path, need_windows):
        fields.new_qid(found[0].qid, found[1], seen)
        yield found


def _by_layout(path: Path, need_windows: bool) -> Iterable[_Found]:
    if path.is_dir():
        return [found for track in _tracks(path) for found in _grouped(_track_events(track))]
    # A track's first line holds times; a table's holds its header.
    if path.suffix.lower() == ".txt" and re.match(r'\s*(.*\t)?"?-?\d', read_text(path)):
        return _grouped(_track_events(path))
    rows = [(Place(path, line), row) for line, row in read_rows(path)]
    if any("moments" in row and "yid" in row for _, row in rows):
        return (found for place, row in rows for found in _castella_recording(row, place))
    if any("relevant_windows" in row for _, row in rows) or all(
        "qid" in row and "vid" in row and not fields.column(row, START) for _, row in rows
    ):
        return (_query_row(row, place, need_windows) for place, row in rows)
    return _grouped(_table_events(rows, need_windows))


def _query_row(row: Row, place: Place, need_windows: bool) -> _Found:
    """A row of CASTELLA's or Clotho-Moment's JSON Lines."""
    qid, query, vid = (fields.required(row, [name], place) for name in ("qid", "query", "vid"))
    listed = row.get("relevant_windows") or []
    if need_windows:
        listed = fields.required(row, ["relevant_windows"], place)
    windows = fields.windows(listed, [2], place)
    duration = None if row.get("duration") in (None, "") else fields.number(row["duration"], place)
    label = Label(qid, fields.wording(query), str(vid), duration, windows)
    return label, place, [place] * len(windows)


def _castella_recording(row: Row, place: Place) -> Iterator[_Found]:
    """A recording of CASTELLA's JSON, with the qids that its JSON Lines give the same queries."""
    vid, moments = fields.required(row, ["yid"], place), row.get("moments")
    if not (isinstance(moments, list) and all(isinstance(moment, dict) for moment in moments)):
        raise AmrError(f"{place}: 'moments' must be a list of objects.")
    for number, moment in enumerate(moments, 1):
        flat = {
            "qid": f"{vid}_{number}",
            "query": fields.required(moment, ["local_caption"], place),
            "vid": vid,
            "duration": row.get("duration"),
            "relevant_windows": fields.required(moment, ["timestamps"], place),
        }
        yield _query_row(flat, place, need_windows=True)


def _table_events(rows: list[tuple[Place, Row]], need_windows: bool) -> list[_Event]:
    """One event a row. A `duration` column is ignored: here it is usually the event's own."""
    events = []
    files: dict[str, PureWindowsPath] = {}  # this kind of path splits at either slash
    for place, row in rows:
        if "vid" in row:
            vid = str(fields.required(row, ["vid"], place))
        else:
            file = PureWindowsPath(_FORMULA_GUARD.sub("", str(fields.required(row, FILE, place))))
            vid = _EXTENSION.sub("", file.name)
            if files.setdefault(vid, file).parent != file.parent:
                raise AmrError(f"{place}: two recordings are named {vid!r}; rename one.")
        query = _FORMULA_GUARD.sub("", fields.wording(fields.required(row, QUERY, place)))
        keys = [key for names in (START, END) if (key := fields.column(row, names))]
        times: tuple[str, ...] = ()
        if any(row[key] not in (None, "") for key in keys) or (need_windows and len(keys) < 2):
            times = tuple(str(fields.required(row, names, place)) for names in (START, END))
        events.append(_Event(place, vid, query, times, row.get("qid")))
    return events


def _tracks(folder: Path) -> list[Path]:
    """The label tracks under a folder: each .txt that shares its stem with another file."""
    files = [file for file in sorted(folder.rglob("*.*")) if not file.name.startswith(".")]
    recordings = {file.with_suffix("") for file in files if file.suffix.lower() != ".txt"}
    tracks: dict[str, Path] = {}
    for file in (file for file in files if file.suffix.lower() == ".txt"):
        if file.with_suffix("") not in recordings:
            log.warning("%s: passed over, as no recording of that name lies beside it.", file)
        elif tracks.setdefault(file.stem, file) != file:
            raise AmrError(f"{tracks[file.stem]} and {file} have the same name; rename one pair.")
    return list(tracks.values())


def _track_events(path: Path) -> list[_Event]:
    events = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip() or line.startswith("\\"):  # a backslash starts a frequency range
            continue
        place, parts = Place(path, number), line.rstrip().split("\t" if "\t" in line else None, 2)
        cells = [_QUOTED.sub(r"\1", part.strip()) for part in parts]
        if len(cells) == 1:
            raise AmrError(f"{place}: an Audacity label is a start, an end and a text, with tabs.")
        if len(cells) == 2:
            fields.seconds(cells[0], place)  # a line of prose is an error, not a bare label
            log.warning("%s: dropped a label that has no text.", place)
            continue
        query = _EXPORTED_SCORE.sub("", fields.wording(cells[2]))
        events.append(_Event(place, path.stem, query, tuple(cells[:2])))
    return events


def _grouped(events: list[_Event]) -> Iterator[_Found]:
    """Equal texts in one recording make one query."""
    fields.check_decimal_marks((event.place, cell) for event in events for cell in event.times)
    groups: dict[tuple[str, ...], list[_Event]] = {}
    for event in events:
        groups.setdefault((event.vid, event.query, str(event.qid)), []).append(event)
    counts: Counter[str] = Counter()
    for group in groups.values():
        first, timed = group[0], [event for event in group if event.times]
        counts[first.vid] += 1
        qid = f"{first.vid}_{counts[first.vid]}" if first.qid in (None, "") else first.qid
        times = [fields.seconds(cell, event.place) for event in timed for cell in event.times]
        label = Label(qid, first.query, first.vid, None, np.array(times).reshape(-1, 2))
        yield label, first.place, [event.place for event in timed]


def _mended(label: Label, places: list[Place]) -> Label:
    limit = label.duration or np.inf
    kept = []
    for (start, end), place in zip(label.windows.tolist(), places, strict=True):
        window = (max(start, 0), limit if end > limit + OVERRUN else end)
        if window[0] < window[1]:
            kept.append(window)
            if window == (start, end):
                continue
        fault = "leaves the recording" if start < end else "does not end after it starts"
        remedy = "cut it to {:g}-{:g} s".format(*window) if window[0] < window[1] else "dropped it"
        log.warning(
            "%s: the window %g-%g s of %r %s; %s.", place, start, end, label.qid, fault, remedy
        )
    return replace(label, windows=np.array(kept, dtype=float).reshape(-1, 2))
