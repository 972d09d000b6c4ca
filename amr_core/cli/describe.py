"""`amr describe`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from amr_core.cli.options import Engine, Paths, engine_options

Vocabulary = Annotated[
    Path | None, Option(help="A text file with one sound a line. By default everyday sounds.")
]


@engine_options
def describe(
    engine: Engine,
    paths: Paths,
    vocabulary: Vocabulary = None,
) -> None:
    """List the sounds in recordings, with their times and shares."""
    from amr_core.archive.description import Describer

    retriever = engine.load()
    for sound in Describer(retriever, vocabulary).describe(map(retriever.encode, paths)):
        print(sound.name, sound.share)
