"""`amr search`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tqdm import tqdm
from typer import Argument, Option

from amr_core.core.errors import AmrError
from amr_core.runtime.files import check_output, check_output_folder, starts_like, write_text

if TYPE_CHECKING:
    from amr_core.features.encoding import Progress

from amr_core.cli.options import Engine, Paths, engine_options


@engine_options
def search(
    engine: Engine,
    query: Annotated[str, Argument(help='What to find, such as "a dog barks".')],
    paths: Paths,
    output: Annotated[
        str, Option("--format", help="table, json, csv, audacity, raven, vtt or textgrid.")
    ] = "table",
    top: Annotated[int | None, Option(min=1, help="At most this many moments.")] = None,
    threshold: Annotated[
        float | None, Option(min=0, max=1, help="The least score that counts as a match.")
    ] = None,
    wording: Annotated[list[str] | None, Option(help="Another way to say the query.")] = None,
    plot: Annotated[Path | None, Option(help="Write the timeline as a stand-alone page.")] = None,
    clips: Annotated[
        Path | None, Option(help="Write each moment's audio into this folder.")
    ] = None,
    exhaustive: Annotated[
        bool, Option("--exhaustive", help="Run the ensemble on all of a large archive.")
    ] = False,
) -> None:
    """Find the moments that match a description, best first."""
    from amr_core.audio.decoding import open_audio
    from amr_core.audio.folders import recordings_in
    from amr_core.core.results import best_moments
    from amr_core.formats.exports import FORMATS
    from amr_core.query.grammar import parse

    # All that can be refused is refused before the models load.
    query = parse(query).text
    if output not in FORMATS:
        raise AmrError(f"There is no format '{output}'; choose from {', '.join(FORMATS)}.")
    files = recordings_in(paths)
    if not files:
        raise AmrError(f"There are no recordings in {', '.join(map(str, paths))}.")
    FORMATS[output].check_file_count(len(files))
    if plot and len(files) != 1:
        raise AmrError(f"--plot draws one recording, not {len(files)}.")
    if len(files) == 1:
        with open_audio(files[0]):
            pass
    if plot:
        check_output(plot, files, starts_like("<!doctype html>", "<title>Timeline</title>"))
    if clips:
        check_output_folder(clips)

    from amr_core.archive import Archive

    retriever = engine.load()
    if len(files) == 1:
        with _progress_bar(files[0].name) as progress:
            recording = retriever.encode(files[0], progress)
        results = [retriever.search(recording, query, wording or (), threshold)]
    else:
        results = Archive(retriever, paths).search(query, wording or (), threshold, exhaustive)
    results = best_moments(results, top)

    text = FORMATS[output](results, query, retriever.encoder.name)
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    sys.stdout.flush()
    if plot:
        from amr_core.ui.standalone import timeline_page

        write_text(plot, timeline_page(results))
    if clips:
        from amr_core.audio.clips import write_clips

        write_clips(results, clips)


@contextmanager
def _progress_bar(title: str) -> Iterator["Progress"]:
    with tqdm(desc=title, unit="s", leave=False, delay=1, disable=None) as bar:

        def progress(done: float, expected: float) -> None:
            bar.total = round(max(done, expected)) if expected else None
            bar.update(round(done) - bar.n)

        yield progress
