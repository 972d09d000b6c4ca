"""Recordings and results as the JSON that the front end draws. `types.d.ts` mirrors it."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC
from heapq import nlargest
from math import ceil
from typing import Any

import numpy as np

from amr_core.core.recording import BAND_CORNERS, BANDS, GRID_RATE, LEVEL_RATE, Recording
from amr_core.core.results import Member, Result, spans_of
from amr_core.core.spans import Array
from amr_core.evaluation.detection import is_right
from amr_core.formats.survey import FileInfo, FileResult, Survey
from amr_core.ui.marks import as_moment, key_of, marked_candidates, marks_by_file
from amr_core.ui.truth import found_at, label_for, true_windows
from amr_core.ui.work import Query, Truth

View = dict[str, Any]

_FULL_DETAIL = 4 * 3600  # seconds; the waveform and curves of a longer recording are thinned
_SPECTROGRAM_RANGE_DB = 75
_ARCHIVE_GUESSES = 200
_FAMILIES = {
    "base": "Heads with a short training, in which moments of every length were equally common",
    "concatenation": "Heads that were also trained on sounds joined end to end",
    "momentmix": "Students of those heads, trained with moments cut up and mixed",
    "length-aware": "Heads whose decoder has slots for short, middling and long moments",
    "rule": "A fixed rule for silence or for a sound's absence; no model votes",
}
# Hz, and the share of a spectrogram's height at which it lies.
FREQUENCY_TICKS = [
    (hertz, float(np.interp(hertz, BAND_CORNERS, np.arange(BANDS + 2) - 0.5) / BANDS))
    for hertz in (250, 1000, 2000, 4000, 6000)
]


def overview(recording: Recording, name: str) -> View:
    # The square root keeps quiet sounds visible beside one loud bang.
    heights = np.sqrt(recording.peaks / _loudest(recording.peaks))
    return {
        **_file(FileInfo.of(recording, name)),
        "duration": recording.duration,
        "rate": recording.sample_rate,
        "selection": str(recording.selection),
        "tracks": [asdict(track) for track in recording.tracks],
        "notices": recording.notices,
        "waveform": _series(heights[:, None], LEVEL_RATE, _FULL_DETAIL * LEVEL_RATE),
    }


def spectrogram(
    recording: Recording, start: float, end: float, columns: int, own_scale: bool = False
) -> View:
    """With `own_scale`, the colours follow the stretch's loudest sound and not the recording's."""
    first = min(int(start * LEVEL_RATE), len(recording.bands) - 1)
    steps = slice(first, max(ceil(end * LEVEL_RATE), first + 1))
    top = 20 * np.log10(_loudest(recording.peaks[steps] if own_scale else recording.peaks)) - 10
    scale = top - _SPECTROGRAM_RANGE_DB, top
    return _series(recording.bands[steps], LEVEL_RATE, columns, first, scale)


def members(result: Result) -> View:
    """The part of an answer that no change to the fusion alters."""
    curves = _distinct_curves(result)
    rows = {identity: row for row, identity in enumerate(curves)}
    families = {member.family: member for member in result.members}
    return {
        "families": {name: _about_family(member) for name, member in families.items()},
        "curves": _curves(list(curves.values()) or [result.relevance]),
        "members": [
            {
                "name": member.name,
                "family": member.family,
                "spans": member.spans.astype(float).round(3).tolist(),
                "curve": rows.get(id(member.curve)),
            }
            for member in result.members
        ],
    }


def consensus(result: Result) -> View:
    indices = {member.name: index for index, member in enumerate(result.members)}
    curves = np.stack(list(_distinct_curves(result).values()) or [result.relevance])
    return {
        "voters": list(indices),
        "curves": _curves([curves.mean(0), curves.min(0), curves.max(0), result.relevance]),
        "moments": [
            {
                "start": moment.start,
                "end": moment.end,
                "votes": [
                    (indices[vote.member], round(vote.start, 3), round(vote.end, 3))
                    for vote in moment.votes
                ],
            }
            for moment in result.candidates
        ],
    }


def ranking(survey: Survey, query: Query, truth: Truth | None, least: float = 0) -> View:
    """One query's candidates, best first, so that the page can move the threshold by itself.

    Of those that score under `least`, only the best are given.
    """
    marked = marked_candidates(survey, query.marks)
    label = (label_for(truth, query.name) if query.label is None else query.label) if truth else ""
    windows = true_windows(truth, label) if truth and label else {}
    rows: list[View] = []
    for result in survey:
        file, candidates = result.info.name, result.candidates
        rights = [None] * len(candidates)
        if file in windows:
            rights = is_right(spans_of(candidates), windows[file]).tolist()
        for moment, right in zip(candidates, rights, strict=True):
            mark = marked.get(key_of(moment))
            row = {"file": file, "start": moment.start, "end": moment.end, "score": moment.score}
            more = {"right": right, "mark": mark and mark.id, "verdict": moment.verdict or None}
            given = {name: value for name, value in more.items() if value is not None}
            rows.append(row | {"votes": len(moment.votes)} | given)
    count = sum(row["score"] >= least for row in rows) + _ARCHIVE_GUESSES
    return {
        "members": survey[0].member_count,
        "fusion": survey[0].fusion,
        "notes": _notes(survey[0]),
        "coverage": survey.coverage,
        "passedOver": [*map(str, survey.skipped), *survey.file_notices],
        "files": [_file(result.info) for result in survey],
        "moments": nlargest(count, rows, key=lambda row: row["score"]),
        "truth": {"label": label} | _against_truth(survey, query, windows) if label else None,
    }


def _against_truth(survey: Survey, query: Query, windows: dict[str, Array]) -> View:
    """The threshold at which each true window is found, and which marks are right."""
    marked, grouped = marked_candidates(survey, query.marks), marks_by_file(query.marks)
    rows: list[View] = []
    rights: dict[str, bool] = {}
    for result in survey:
        if (true := windows.get(file := result.info.name)) is None:
            continue
        marks = grouped.get(file, [])
        fits = is_right(spans_of(map(as_moment, marks)), true).tolist()
        rights |= {mark.id: fit for mark, fit in zip(marks, fits, strict=True)}
        listed = [as_moment(mark) for mark in marks if mark.verdict == "accepted"]
        listed += [moment for moment in result.candidates if key_of(moment) not in marked]
        found = zip(true.tolist(), found_at(true, spans_of(listed)), strict=True)
        rows += [{"file": file, "start": a, "end": b, "foundAt": at} for (a, b), at in found]
    return {"windows": rows, "marks": rights}


def _notes(result: FileResult) -> list[str]:
    """Sentences on how the query was read."""
    notes = [] if result.is_read_as_typed else [f"Read as: {result.interpretation}."]
    if result.wordings:
        notes.append(f"Also searched as {', '.join(f'“{each}”' for each in result.wordings)}.")
    return [*notes, *result.notices]


def _about_family(member: Member) -> str:
    if member.kind == "curve" and member.family != "rule":
        return "No head: fixed ways of cutting the encoder's own curve into spans"
    return _FAMILIES.get(member.family, "Heads of one design, trained in the same way")


def _file(info: FileInfo) -> View:
    start = None
    if time := info.start_time:
        # A browser would move a date into its own zone, so it gets the wall clock as if in UTC.
        milliseconds = 1000 * time.replace(tzinfo=UTC).timestamp()
        start = {"milliseconds": milliseconds, "zone": f" {time.tzname()}" if time.tzinfo else ""}
    return {"name": info.name, "startTime": start}


def _loudest(peaks: Array) -> float:
    return max(float(peaks.max()), 1e-4)


def _distinct_curves(result: Result) -> dict[int, Array]:
    """A head's members share its curve, which counts once."""
    return {id(member.curve): member.curve for member in result.members if member.curve is not None}


def _curves(rows: Sequence[Array]) -> View:
    return _series(np.stack(rows, 1), GRID_RATE, _FULL_DETAIL * GRID_RATE)


def _series(
    values: Array, rate: float, most: int, first: int = 0, scale: tuple[float, float] = (0, 1)
) -> View:
    """[steps, rows] as a byte each, in at most `most` steps. Maxima keep brief sounds in sight."""
    size = ceil(len(values) / most)
    pooled = np.maximum.reduceat(values, np.arange(0, len(values), size)) if size > 1 else values
    levels = np.interp(pooled, scale, (0, 255)).round().astype(np.uint8)
    return {
        "start": first / rate,
        "rate": rate / size,
        "rows": values.shape[1],
        "bytes": b64encode(levels.tobytes()).decode(),
    }
