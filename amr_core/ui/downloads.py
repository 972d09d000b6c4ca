"""The page's exports, written where Gradio serves them."""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from amr_core.archive import count_reports
from amr_core.archive.counts import Unit, count_moments
from amr_core.audio.clips import write_clips
from amr_core.core.errors import AmrError
from amr_core.formats.exports import FORMATS, Format
from amr_core.formats.markers import csv_text
from amr_core.formats.survey import Survey
from amr_core.query.examples import ExampleQuery
from amr_core.runtime.files import write_text
from amr_core.runtime.settings import settings
from amr_core.ui.marks import verdict_of
from amr_core.ui.service import Service
from amr_core.ui.sources import portable_name
from amr_core.ui.standalone import timeline_page
from amr_core.ui.work import Work

# For each kind: its title and its suffix.
EXPORTS = {
    **{kind: (each.title, each.suffix) for kind, each in FORMATS.items() if kind != "table"},
    "clips": ("Audio clips", ".zip"),
    "verdicts": ("Verdicts", ".verdicts.csv"),
    "counts": ("Counts", ".counts.csv"),
    "timeline": ("Timeline page", ".html"),
    "sound": ("Taught sound", ".sound"),
}


def write_export(service: Service, work: Work, kind: str, by: Unit = "hour") -> Path:
    """Named for what is searched. A format for one recording makes a ZIP of an archive."""
    if kind not in EXPORTS or not work.queries:
        raise AmrError(f"Search for something, and choose an export from {', '.join(EXPORTS)}.")
    source = service.source(work)
    stem = portable_name(work.queries[0].name if kind == "sound" else Path(source.name).stem)
    path = service.sources.export_folder(source) / f"{stem}{EXPORTS[kind][1]}"
    if kind == "sound":
        _write_sound(service, work, path)
    elif kind == "verdicts":
        write_text(path, _verdicts(work))
    else:
        survey = service.finished(work, work.queries)
        with_moments = [result.info.name for result in survey if result.moments]
        for query in work.queries:
            service.check_unchanged(work, query, with_moments)
        if kind == "clips":
            _zip_clips(survey, path)
        elif kind == "counts":
            write_text(path, count_reports.as_csv(count_moments(survey, by), survey, by))
        elif kind == "timeline":
            results = [
                replace(r.full, query=r.query, candidates=r.candidates, threshold=r.threshold)
                for r in survey
            ]
            write_text(path, timeline_page(results, work.truth, survey[0].info.name, work.queries))
        elif work.is_archive and not FORMATS[kind].several_files:
            path = _zip_tracks(FORMATS[kind], survey, work.fps, path.with_name(f"{stem}-{kind}"))
        else:
            write_text(path, FORMATS[kind](survey, work.fps))
    return path


def _write_sound(service: Service, work: Work, path: Path) -> None:
    asked, _ = service.understood(work, work.queries[0])
    if not isinstance(asked, ExampleQuery):
        raise AmrError("A taught sound needs an example; accept or reject a moment first.")
    service.retriever(work).save_sound(asked, path)


def _verdicts(work: Work) -> str:
    """Every verdict, rejections too, with each moment as the search had found it."""
    header = (
        "file",
        "start",
        "end",
        "verdict",
        "query",
        "label",
        "score",
        "found_start",
        "found_end",
    )
    rows = [
        (
            *(mark.file, mark.start, mark.end, verdict_of(mark), query.name, mark.label),
            *(
                (round(mark.score, 4), mark.found.start, mark.found.end)
                if mark.found
                else ("",) * 3
            ),
        )
        for query in work.queries
        for mark in sorted(query.marks, key=lambda mark: (mark.file, mark.start))
    ]
    return csv_text([header, *rows])


def _zip_clips(survey: Survey, path: Path) -> None:
    samples = sum((m.end - m.start) * r.info.sample_rate for r in survey for m in r.moments)
    if samples == 0:
        raise AmrError("There are no moments to cut; lower the threshold.")
    if 8 * samples > settings().largest_upload:  # as 32-bit stereo
        raise AmrError("These clips are too large for one download; raise the threshold.")
    with TemporaryDirectory() as folder:
        write_clips(survey, Path(folder))
        shutil.make_archive(str(path.with_suffix("")), "zip", folder)


def _zip_tracks(export: Format, survey: Survey, fps: float | None, stem: Path) -> Path:
    names = export.file_names([info.path for info in survey.files])
    with TemporaryDirectory() as folder:
        for results in survey.by_file():
            write_text(folder / names[results[0].info.path], export(results, fps))
        return Path(shutil.make_archive(str(stem), "zip", folder))
