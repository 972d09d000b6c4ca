"""`amr search`."""

import json
import logging
import re
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from amr_core.cli.describe import Vocabulary
from amr_core.cli.options import Engine, engine_options
from amr_core.cli.output import print_text
from amr_core.cli.request import Request, request_options
from amr_core.core.errors import AmrError
from amr_core.runtime.files import (
    check_distinct,
    check_output,
    check_output_folder,
    starts_like,
    write_text,
)

if TYPE_CHECKING:
    from amr_core.formats.exports import Format
    from amr_core.formats.survey import Survey

log = logging.getLogger(__name__)

_SUMMARY = "searched.json"


@engine_options
@request_options
def search(
    engine: Engine,
    request: Request,
    output: Annotated[
        str,
        Option(
            "--format",
            help="table, json, csv, audacity, raven, vtt, textgrid, reaper, edl or fcpxml.",
        ),
    ] = "table",
    out: Annotated[
        Path | None,
        Option(help="A new file for the result, or the folder for each recording's label track."),
    ] = None,
    top: Annotated[int | None, Option(min=1, help="At most this many moments a query.")] = None,
    fps: Annotated[
        float | None,
        Option(min=1, max=240, help="For edl and fcpxml of a file without picture; 24 by default."),
    ] = None,
    plot: Annotated[Path | None, Option(help="Write the timeline as a stand-alone page.")] = None,
    truth: Annotated[
        Path | None, Option(help="A label file, to mark hits and errors in --plot.")
    ] = None,
    clips: Annotated[
        Path | None, Option(help="Write each moment's audio into this folder.")
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Say what each moment sounds most like.")
    ] = False,
    vocabulary: Vocabulary = None,
    ask: Annotated[
        int, Option(min=0, help="Name this many moments whose verdict would teach most.")
    ] = 0,
) -> None:
    """Find the moments that match a description, best first."""
    from amr_core.formats.exports import FORMATS
    from amr_core.formats.vocabulary import read_vocabulary

    if output not in FORMATS:
        raise AmrError(f"There is no format '{output}'; choose from {', '.join(FORMATS)}.")
    request.check()
    export, files = FORMATS[output], request.files
    is_folder = len(files) > 1 or (out and request.paths != files)
    if tracks := is_folder and not export.several_files:
        out = out or _new_folder(next(iter(request.queries), "examples"), output)
        _track_paths(export, files, out)
    elif out:
        check_output(out, request.inputs)
    if plot and len(files) != 1:
        raise AmrError(f"--plot draws one recording, not {len(files)}.")
    if plot:
        check_output(
            plot, request.inputs, starts_like("<!doctype html>", "<title>Timeline</title>")
        )
    labels = None
    if truth:
        from amr_core.ui.truth import read_truth

        if not plot:
            raise AmrError("--truth is drawn in --plot; `amr evaluate` gives the figures.")
        labels = read_truth(truth, [files[0].name])
        for notice in labels.notices:
            log.warning("%s", notice)
    if clips:
        check_output_folder(clips)
    check_distinct(out, plot, None if tracks else clips)
    sounds = read_vocabulary(vocabulary) if explain or vocabulary else None

    if len(files) == 1 and (plot or ask):  # these show what is no match, too
        request = replace(request, exhaustive=True)
    survey = request.run(retriever := engine.load(), top, ask)
    if sounds:
        from amr_core.archive.description import Describer

        survey = Describer(retriever, sounds).explained(survey)
    if out and tracks:
        _write_tracks(export, survey, files, out, fps)
        print_text(f"Wrote a file for each recording into {out}.\n")
    else:
        print_text(export(survey, fps), out)
    if out or output != "table":
        log.info("%s", survey.coverage)
    if plot:
        from amr_core.ui.standalone import timeline_page

        results = [replace(r.full, query=r.query, candidates=r.moments) for r in survey]
        write_text(plot, timeline_page(results, labels))
    if clips:
        from amr_core.audio.clips import write_clips

        write_clips(survey, clips)


def _new_folder(query: str, output: str) -> Path:
    """In the working folder, such as a-dog-barks-audacity."""
    name = "-".join([*re.findall(r"\w+", query[:50]), output])
    folders = (Path(name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def _track_paths(export: "Format", files: list[Path], folder: Path) -> dict[Path, Path]:
    """Users correct label tracks by hand, so none is ever replaced."""
    paths = {file: folder / name for file, name in export.file_names(files).items()}
    for path in paths.values():
        check_output(path, [folder])
    check_output(folder / _SUMMARY, replaceable=starts_like('{\n  "searched": {'))
    return paths


def _write_tracks(
    export: "Format", survey: "Survey", files: list[Path], folder: Path, fps: float | None
) -> None:
    from amr_core.formats.export_tables import coverage_fields

    # The folders may have gained files since they were checked.
    paths = _track_paths(export, [*{*files, *(info.path for info in survey.files)}], folder)
    for results in survey.by_file():
        write_text(paths[results[0].info.path], export(results, fps))
    write_text(folder / _SUMMARY, json.dumps(coverage_fields(survey), indent=2) + "\n")
