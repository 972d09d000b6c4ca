"""Queries and their true windows, from published data sets and from users' own files."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from amr_core.core.errors import AmrError
from amr_core.core.spans import Array
from amr_core.formats import columns, fields, label_markers, label_tracks
from amr_core.formats.events import Event, vid_of_label_file
from amr_core.formats.label_tables import Rows, table_events
from amr_core.formats.rows import Place, Row, has_header, is_json, parse_rows, read_text

log = logging.getLogger(__name__)

# CASTELLA's durations are rounded down, and hundreds of its windows end just after them.
OVERRUN = 2.0  # seconds

_LABEL_SUFFIXES = {".txt", ".csv", ".tsv", ".ann", ".lab", ".textgrid", ".vtt", ".edl", ".fcpxml"}
_READERS = (
    label_markers.edl,
    label_markers.fcpxml,
    label_tracks.textgrid,
    label_tracks.vtt,
    label_tracks.printed_table,
    label_tracks.event_list,
)


@dataclass(frozen=True)
class ExampleSpan:
    """A stretch of a recording that serves as an example of a sound."""

    vid: str
    start: float
    end: float
    frequencies: tuple[float, float] | None = None  # Hz


@dataclass(frozen=True, eq=False)
class Label:
    """A query on a recording, and where it is answered. No windows: the sound is absent."""

    qid: str | int
    query: str  # empty if the query is only examples
    vid: str  # the audio file's stem
    duration: float | None
    windows: Array  # [n, 2]: start, end in seconds
    frequencies: Array | None = None  # [n, 2]: low, high in Hz; NaN for a window without a range
    like: tuple[ExampleSpan, ...] = ()
    unlike: tuple[ExampleSpan, ...] = ()
    place: Place | None = None


_Parsed = tuple[Label, list[Place]]  # with the place of each window


def read_labels(path: str | Path) -> list[Label]:
    """Read a label file, or a folder with a label file for each recording.

    A window that cannot be right is cut or dropped, with a warning that names its line.
    """
    labels = []
    for label, places in _read(Path(path), need_windows=True):
        valid = _with_valid_windows(label, places)
        if len(label.windows) and not len(valid.windows):
            # Keeping it would claim that the sound is absent.
            message = "%s: dropped the query %r, which has no window left."
            log.warning(message, label.place, label.query)
        else:
            labels.append(valid)
    if not labels:
        raise AmrError(f"{path} holds no usable labels.")
    return labels


def read_queries(path: Path) -> list[Label]:
    """Read the same files as `read_labels`, but also those that give no windows."""
    queries = [_with_valid_windows(*parsed) for parsed in _read(path, need_windows=False)]
    if not queries:
        raise AmrError(f"{path} holds no queries.")
    return queries


def empty_tracks(path: Path) -> list[str]:
    """The vids of recordings that were labelled and hold none of the sounds.

    Such a recording has an empty label file in a folder, or a row with nothing but its name.
    """
    events = [
        event
        for file in _label_files(path, warn=False)
        for event in _parse(file, need_windows=False)
        if isinstance(event, Event)
    ]
    labelled = {event.vid for event in events if event.query or event.window}
    return list(dict.fromkeys(event.vid for event in events if event.vid not in labelled))


def _read(path: Path, need_windows: bool) -> Iterator[_Parsed]:
    items = [item for file in _label_files(path) for item in _parse(file, need_windows)]
    seen: dict[str, Place] = {}
    rows = [item for item in items if not isinstance(item, Event)]
    for label, places in [*rows, *_grouped(item for item in items if isinstance(item, Event))]:
        qid = fields.new_qid(label.qid, label.place or Place(path), seen)
        yield replace(label, qid=qid), places


def _parse(path: Path, need_windows: bool) -> Iterable[Event | _Parsed]:
    """A file's events, or its queries if it has a row for each. Its content tells its form."""
    text = read_text(path)
    nothing = [Event(Place(path), vid_of_label_file(path))]
    if (events := _track_events(path, text)) is not None:
        return events or nothing
    rows = [(Place(path, line), row) for line, row in parse_rows(path, text)]
    if not rows:
        if text.strip() and not (has_header(text) or is_json(path, text)):
            raise AmrError(f"{path}, line 1: a label is a start, an end and a text, with tabs.")
        return nothing
    if any("moments" in row and "yid" in row for _, row in rows):
        return (parsed for place, row in rows for parsed in _castella_recording(row, place))
    if any("relevant_windows" in row or "like" in row for _, row in rows) or all(
        "qid" in row and "vid" in row and not columns.find(row, columns.START) for _, row in rows
    ):
        return (_query_row(row, place, need_windows) for place, row in rows)
    if all("moments" in row for _, row in rows):
        rows = _exported_moments(rows)
    return table_events(path, rows, need_windows) if rows else []


def _track_events(path: Path, text: str) -> list[Event] | None:
    found = (read(path, text) for read in _READERS if not is_json(path, text))
    return next((events for events in found if events is not None), None)


def _label_files(path: Path, warn: bool = True) -> list[Path]:
    """A file itself, or the label files under a folder."""
    if not path.is_dir():
        return [path]
    files = [f for f in sorted(path.rglob("*.*")) if f.is_file() and not f.name.startswith(".")]
    recordings = {file.stem for file in files if file.suffix.lower() not in _LABEL_SUFFIXES}
    texts = {f: vid_of_label_file(f) for f in files if f.suffix.lower() in _LABEL_SUFFIXES}
    has_recordings = not recordings.isdisjoint(texts.values())
    tracks = {file: vid for file, vid in texts.items() if file.suffix.lower() == ".txt"}
    tracked = {*tracks.values()}
    chosen: list[Path] = []
    first: dict[str, Path] = {}
    for file, vid in texts.items():
        if has_recordings and vid not in recordings:
            reason = "the folder has no recording of that name"
        elif vid in tracked and file not in tracks:  # subtitles, say, beside the real labels
            reason = "its recording has a .txt file of labels"
        elif not ((has_recordings and file in tracks) or _holds_labels(file)):
            reason = "it holds no labels"
        elif first.setdefault(vid, file).parent != file.parent:
            raise AmrError(f"{first[vid]} and {file} have the same name; rename one pair.")
        else:
            chosen.append(file)
            continue
        if warn:
            log.warning("%s: passed over, as %s.", file, reason)
    return chosen


def _holds_labels(path: Path) -> bool:
    text = read_text(path)
    return not text.strip() or has_header(text) or _track_events(path, text) is not None


def _query_row(row: Row, place: Place, need_windows: bool) -> _Parsed:
    """A row of CASTELLA's or Clotho-Moment's JSON Lines."""
    like, unlike = (_example_spans(row, name, place) for name in ("like", "unlike"))
    qid, vid = (fields.required(row, [name], place) for name in ("qid", "vid"))
    query = (row.get("query") or "") if like else fields.required(row, ["query"], place)
    listed = row.get("relevant_windows") or []
    if need_windows:
        listed = fields.required(row, ["relevant_windows"], place)
    windows = fields.windows(listed, [2], place)
    duration = None if row.get("duration") in (None, "") else fields.number(row["duration"], place)
    query = fields.clean_text(query)
    label = Label(qid, query, str(vid), duration, windows, None, like, unlike, place)
    return label, [place] * len(windows)


def _example_spans(row: Row, name: str, place: Place) -> tuple[ExampleSpan, ...]:
    spans = []
    for each in _objects(row.get(name) or [], name, place):
        start, end = (
            fields.number(fields.required(each, [key], place), place) for key in ("start", "end")
        )
        if not 0 <= start < end:
            raise AmrError(f"{place}: an example cannot last from {start:g} to {end:g} s.")
        band = fields.frequencies(each.get("low"), each.get("high"), place)
        spans.append(ExampleSpan(str(fields.required(each, ["vid"], place)), start, end, band))
    return tuple(spans)


def _objects(value: object, name: str, place: Place) -> list[Row]:
    if not (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
        raise AmrError(f"{place}: {name!r} must be a list of objects.")
    return value


def _castella_recording(row: Row, place: Place) -> Iterator[_Parsed]:
    """A recording of CASTELLA's JSON, with the qids that its JSON Lines give the same queries."""
    vid = fields.required(row, ["yid"], place)
    for number, moment in enumerate(_objects(row.get("moments"), "moments", place), 1):
        flat = {
            "qid": f"{vid}_{number}",
            "query": fields.required(moment, ["local_caption"], place),
            "vid": vid,
            "duration": row.get("duration"),
            "relevant_windows": fields.required(moment, ["timestamps"], place),
        }
        yield _query_row(flat, place, need_windows=True)


def _exported_moments(answers: Rows) -> list[tuple[Place, Row]]:
    """Our JSON export as a table."""
    return [
        (place, moment | {"query": answer.get("query")})
        for place, answer in answers
        for moment in _objects(answer["moments"], "moments", place)
    ]


def _grouped(events: Iterable[Event]) -> Iterator[_Parsed]:
    """Texts in one recording that differ at most in case or a final full stop make one query."""
    groups: dict[tuple[str, ...], list[Event]] = {}
    for event in events:
        if event.query:
            text = event.query.casefold().removesuffix(".")
            groups.setdefault((event.vid, text, str(event.qid)), []).append(event)
        elif event.window:
            log.warning("%s: dropped a label that has no text.", event.place)
    counts: Counter[str] = Counter()
    for group in groups.values():
        first = group[0]
        counts[first.vid] += 1
        qid = f"{first.vid}_{counts[first.vid]}" if first.qid in (None, "") else first.qid
        # Raven lists a selection once for each view and channel.
        timed: dict[tuple[float, float], Event] = {}
        for event in group:
            if event.window and not (event.window in timed and timed[event.window].frequencies):
                timed[event.window] = event
        bands = np.array([event.frequencies or (np.nan, np.nan) for event in timed.values()])
        label = Label(qid, first.query, first.vid, None, np.array(list(timed)).reshape(-1, 2))
        label = replace(label, frequencies=None if np.isnan(bands).all() else bands)
        yield replace(label, place=first.place), [event.place for event in timed.values()]


def _with_valid_windows(label: Label, places: list[Place]) -> Label:
    limit = label.duration or np.inf
    windows = label.windows.astype(float)
    windows[:, 0] = windows[:, 0].clip(min=0)
    windows[windows[:, 1] > limit + OVERRUN, 1] = limit
    kept = windows[:, 0] < windows[:, 1]
    for row in np.flatnonzero(~kept | (windows != label.windows).any(axis=1)):
        start, end = label.windows[row]
        fault = "leaves the recording" if start < end else "does not end after it starts"
        remedy = "cut it to {:g}-{:g} s".format(*windows[row]) if kept[row] else "dropped it"
        message = "%s: the window %g-%g s of %r %s; %s."
        log.warning(message, places[row], start, end, label.qid, fault, remedy)
    bands = None if label.frequencies is None else label.frequencies[kept]
    return replace(label, windows=windows[kept], frequencies=bands)
