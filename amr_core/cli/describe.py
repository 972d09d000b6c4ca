"""`amr describe`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from amr_core.cli.options import ChannelNumber, Engine, Paths, TrackNumber, engine_options
from amr_core.cli.output import print_text
from amr_core.core.errors import AmrError
from amr_core.runtime.files import check_output

log = logging.getLogger(__name__)

Vocabulary = Annotated[
    Path | None, Option(help="A text file with one sound a line. By default everyday sounds.")
]


@engine_options
def describe(
    engine: Engine,
    paths: Paths,
    vocabulary: Vocabulary = None,
    output: Annotated[
        Literal["table", "csv", "json"], Option("--format", help="How to print the sounds.")
    ] = "table",
    out: Annotated[Path | None, Option(help="A new file for the result.")] = None,
    track: TrackNumber = None,
    channel: ChannelNumber = None,
) -> None:
    """List the sounds in recordings, with their times and their shares of the time."""
    from amr_core.audio.folders import recordings_in
    from amr_core.formats.vocabulary import read_vocabulary

    sounds = read_vocabulary(vocabulary)
    if not (files := recordings_in(paths, on_error=lambda *_: None)):
        raise AmrError(f"There are no recordings in {', '.join(map(str, paths))}.")
    if out:
        check_output(out, files)

    from amr_core.archive import Archive
    from amr_core.archive.description import Describer
    from amr_core.formats.descriptions import WRITERS

    retriever = engine.load()
    description = Describer(retriever, sounds).describe(Archive(retriever, paths, track, channel))
    print_text(WRITERS[output](description), out)
    if out or output != "table":
        log.info("%s", description.survey.coverage)
