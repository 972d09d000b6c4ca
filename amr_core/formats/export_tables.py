"""Exports that list the moments of any number of files."""

import json
import re
from typing import Any

from amr_core.formats.markers import (
    Marker,
    by_score,
    by_time,
    csv_text,
    join_lines,
    one_line,
    spreadsheet_text,
    timestamp,
)
from amr_core.formats.survey import FileResult, Survey

COVERAGE_COLUMNS = ("files_searched", "hours_searched", "files_passed_over")
_CSV_COLUMNS = (
    "file",
    "start",
    "end",
    "score",
    "query",
    "votes",
    "members",
    "encoder",
    "clock_time",
)
_NOTES = ("sounds_like", "verdict")  # columns only where a moment has one
_RAVEN_COLUMNS = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)"),
    *("High Freq (Hz)", "Query", "Confidence", "Begin Path", "File Offset (s)", "Clock Time"),
    *("Files Searched", "Hours Searched", "Files Passed Over"),
)


def coverage_cells(survey: Survey) -> tuple[int, float, int]:
    """A spreadsheet has no place for a note, so each row carries these."""
    return len(survey.files), round(survey.hours, 6), len(survey.skipped)


def coverage_lines(survey: Survey) -> list[str]:
    return [
        one_line(str(each)) for each in (survey.coverage, *survey.skipped, *survey.file_notices)
    ]


def coverage_fields(survey: Survey) -> dict[str, Any]:
    files = survey.files
    selection = vars(files[0].selection) if files else {}
    return {
        "searched": {"files": len(files), "hours": round(survey.hours, 6)} | selection,
        "passed_over": [{"file": each.name, "reason": each.reason} for each in survey.skipped],
        "notices": [
            *dict.fromkeys(n for result in survey for n in result.notices),
            *survey.file_notices,
        ],
    }


def title(query: str, encoder: str) -> str:
    return f'"{one_line(query)}" (encoder: {one_line(encoder)})'


def table(survey: Survey) -> str:
    lines = []
    for results in survey.by_query():
        markers = by_score(results)
        lines.append(title(results[0].query, results[0].encoder))
        lines += [*_aligned_rows(markers), ""] if markers else ["Nothing matches.", ""]
    return join_lines([*lines, *coverage_lines(survey)])


def _aligned_rows(markers: list[Marker]) -> list[str]:
    """With a header. A column in which no marker has anything is left out."""
    columns = {
        "start": [timestamp(each.start) for each in markers],
        "end": [timestamp(each.end) for each in markers],
        "score": [f"{each.score:5.2f}" for each in markers],
        "members": [f"{each.votes}/{each.result.member_count}".rjust(7) for each in markers],
        "clock time": [(each.clock_time or "").replace("T", " ") for each in markers],
        "sounds like": [each.sounds_like and f'"{one_line(each.sounds_like)}"' for each in markers],
    }
    shown = [[name, *cells] for name, cells in columns.items() if any(cells)]
    widths = [max(map(len, cells)) for cells in shown]
    files = ["file", *(one_line(each.file) for each in markers)]
    return ["  ".join(map(str.ljust, row, [*widths, 0])) for row in zip(*shown, files, strict=True)]


def json_text(survey: Survey) -> str:
    """One object for one query, a list of them for several."""
    answers = [
        {"query": results[0].query, "encoder": results[0].encoder}
        | {"interpretation": results[0].interpretation}
        | _settings(results[0])
        | coverage_fields(results)
        | {"moments": [_fields(marker) for marker in by_score(results)]}
        for results in survey.by_query()
    ]
    return json.dumps(answers[0] if len(answers) == 1 else answers, indent=2) + "\n"


def csv_table(survey: Survey) -> str:
    markers, coverage, rows = by_score(survey), coverage_cells(survey), []
    names = [*_CSV_COLUMNS, *(name for name in _NOTES if any(getattr(m, name) for m in markers))]
    for marker in markers:
        cells = _fields(marker) | {"query": marker.result.query, "encoder": marker.result.encoder}
        result = marker.result
        settings = round(result.threshold, 4), result.fusion, " ".join(result.member_names)
        rows.append([*(cells.get(name) for name in names), *settings, *coverage])
    return csv_text([(*names, "threshold", "fusion", "member_names", *COVERAGE_COLUMNS), *rows])


def raven(survey: Survey) -> str:
    """Raven lays several files end to end, so a file's times start where the last one's stop."""
    coverage, offset = coverage_cells(survey), 0.0
    reviewed = any(moment.verdict for result in survey for moment in result.moments)
    rows: list[tuple[object, ...]] = [(*_RAVEN_COLUMNS, *["Verdict"] * reviewed)]
    for results in survey.by_file():
        info = results[0].info
        for each in by_time(results):
            # The table has no quoting, yet spreadsheets take a leading quote for the start of one.
            query, file = (
                re.sub('^"', "'\"", spreadsheet_text(text))
                for text in (each.result.query, each.file)
            )
            view = len(rows), "Spectrogram 1", info.selection.channel or 1
            box = (
                f"{offset + each.start:.6f}",
                f"{offset + each.end:.6f}",
                0.0,
                info.sample_rate / 2,
            )
            place = file, f"{each.start:.6f}", each.clock_time or ""
            verdict = [each.verdict] * reviewed
            rows.append((*view, *box, query, f"{each.score:.4f}", *place, *coverage, *verdict))
        offset += info.duration
    return join_lines("\t".join(map(str, row)) for row in rows)


def _fields(marker: Marker) -> dict[str, object]:
    return {
        "file": marker.file,
        "start": marker.start,
        "end": marker.end,
        "score": round(marker.score, 4),
        "votes": marker.votes,
        "members": marker.result.member_count,
        "clock_time": marker.clock_time,
    } | {name: note for name in _NOTES if (note := getattr(marker, name))}


def _settings(result: FileResult) -> dict[str, object]:
    names = list(result.member_names)
    return {"threshold": round(result.threshold, 4), "fusion": result.fusion, "member_names": names}
