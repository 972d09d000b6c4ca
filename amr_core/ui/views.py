"""Recordings and results as the JSON that the timeline draws."""

import json
from base64 import b64encode
from dataclasses import asdict
from datetime import UTC
from math import ceil
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from amr_core.core.recording import GRID_RATE, LEVEL_RATE, Recording
from amr_core.core.results import Result
from amr_core.core.spans import Array
from amr_core.formats.survey import FileInfo, FileResult, Survey

View = dict[str, Any]

STATIC = Path(__file__).parent / "static"
_FULL_DETAIL = 4 * 3600  # seconds; the waveform and curves of a longer recording are thinned
_SPECTROGRAM_RANGE_DB = 75


def page(template: str, data: View, **parts: str) -> str:
    """A template of `static/` with the shared panel, and `data` in a form that cannot end a tag."""
    return Template(static(template)).substitute(
        parts, panel=static("panel.html"), data=json.dumps(data).replace("<", "\\u003c")
    )


def static(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def overview(recording: Recording, info: FileInfo) -> View:
    # The square root keeps quiet sounds visible beside one loud bang.
    heights = np.sqrt(recording.peaks / _loudest(recording))
    return {
        **_file(info),
        "duration": recording.duration,
        "rate": recording.sample_rate,
        "selection": str(recording.selection),
        "tracks": [asdict(track) for track in recording.tracks],
        "notices": recording.notices,
        "waveform": _series(heights[:, None], LEVEL_RATE, _FULL_DETAIL * LEVEL_RATE),
    }


def spectrogram(recording: Recording, start: float, end: float, columns: int) -> View:
    first = min(int(start * LEVEL_RATE), len(recording.bands) - 1)
    bands = recording.bands[first : max(ceil(end * LEVEL_RATE), first + 1)]
    top = 20 * np.log10(_loudest(recording)) - 10
    return _series(bands, LEVEL_RATE, columns, first, (top - _SPECTROGRAM_RANGE_DB, top))


def proposals(result: Result) -> View:
    """The part of an answer that no change to the fusion alters."""
    return {
        "query": result.query,
        "notes": _notes(result),
        "members": [
            {"name": m.name, "family": m.family, "spans": m.spans.astype(float).round(3).tolist()}
            for m in result.members
        ],
    }


def consensus(result: Result) -> View:
    """Every candidate, so that the page can move the threshold by itself."""
    indices = {member.name: index for index, member in enumerate(result.members)}
    # A head's members share its curve, which counts once.
    distinct = {id(m.curve): m.curve for m in result.members if m.curve is not None}
    curves = np.stack(list(distinct.values()) or [result.relevance])
    rows = [curves.mean(0), curves.min(0), curves.max(0), result.relevance]
    return {
        "voters": list(indices),
        "curves": _series(np.stack(rows, 1), GRID_RATE, _FULL_DETAIL * GRID_RATE),
        "moments": [
            {
                "start": moment.start,
                "end": moment.end,
                "score": moment.score,
                "votes": [
                    (indices[vote.member], round(vote.start, 3), round(vote.end, 3))
                    for vote in moment.votes
                ],
            }
            for moment in result.candidates
        ],
    }


def ranking(survey: Survey) -> View:
    """One query's matches in an archive, all of them, and the best guess. Best first."""
    ranked = sorted(
        ((index, moment) for index, result in enumerate(survey) for moment in result.candidates),
        key=lambda pair: -pair[1].score,
    )
    shown = ranked[: sum(len(result.moments) for result in survey) + 1]
    return {
        "threshold": survey[0].threshold if survey else 0,
        "coverage": survey.coverage,
        "notices": [*map(str, survey.skipped), *survey.file_notices],
        "notes": _notes(survey[0]) if survey else [],
        "files": [_file(result.info) for result in survey],
        "moments": [(index, m.start, m.end, m.score, len(m.votes)) for index, m in shown],
    }


def _notes(result: Result | FileResult) -> list[str]:
    """Sentences on how the query was read."""
    notes = []
    if result.interpretation not in ("", f'"{result.query}"'):
        notes.append(f"Read as {result.interpretation}.")
    if result.wordings:
        notes.append(f"Also searched as {', '.join(f'“{each}”' for each in result.wordings)}.")
    return [*notes, *result.notices]


def _file(info: FileInfo) -> View:
    start = None
    if time := info.start_time:
        # A browser would move a date into its own zone, so it gets the wall clock as if in UTC.
        milliseconds = 1000 * time.replace(tzinfo=UTC).timestamp()
        start = {"milliseconds": milliseconds, "zone": f" {time.tzname()}" if time.tzinfo else ""}
    return {"name": info.name, "startTime": start}


def _loudest(recording: Recording) -> float:
    return max(float(recording.peaks.max()), 1e-4)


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
