"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from amr_core.encoders import ENCODERS

EncoderName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help=f"One of {', '.join(ENCODERS)}. By default flam, or builtin if that cannot be had.",
    ),
]
Checkpoint = Annotated[Path | None, Option(help="The encoder's weights, from disk.")]
EnsemblePath = Annotated[
    Path | None, Option(help="An ensemble's folder, in place of the shipped one.")
]
Device = Annotated[
    str | None, Option(help="Such as cpu or cuda. By default the GPU if there is one.")
]
ParaphraseModel = Annotated[
    str | None, Option(metavar="MODEL", help="An instruction model that rewords each query.")
]
Ray = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Share the work out on this Ray cluster; 'local' starts one."),
]
