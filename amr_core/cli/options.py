"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from amr_core.encoders import ENCODERS

if TYPE_CHECKING:
    from amr_core.retriever import Retriever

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


Paths = Annotated[list[Path], Argument(help="Audio or video files, or folders of them.")]
Labels = Annotated[Path, Argument(help="True windows: JSON Lines, JSON, CSV or Audacity tracks.")]
Output = Annotated[Literal["table", "json"], Option("--format", help="How to print the figures.")]


@dataclass(frozen=True)
class Engine:
    """The options that choose what runs a search."""

    encoder: EncoderName = None
    checkpoint: Checkpoint = None
    ensemble: EnsemblePath = None
    device: Device = None
    paraphraser: ParaphraseModel = None

    def load(self) -> "Retriever":
        from amr_core.retriever import Retriever

        return Retriever(**vars(self))


def engine_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Engine` in place of a command's parameter `engine`."""
    options = inspect.signature(Engine).parameters

    @wraps(command)
    def with_engine(**given: Any) -> None:
        command(engine=Engine(**{name: given.pop(name) for name in options}), **given)

    others = [p for p in inspect.signature(command).parameters.values() if p.name != "engine"]
    with_engine.__signature__ = inspect.Signature([*others, *options.values()])  # type: ignore[attr-defined]
    return with_engine
