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

Command = Callable[..., None]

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
TrackNumber = Annotated[
    int | None, Option(min=1, help="Only this audio track, counted from 1. By default all.")
]
ChannelNumber = Annotated[
    int | None, Option(min=1, help="Only this channel, counted from 1. By default all.")
]
Submission = Annotated[
    bool, Option("--submission", help="Leave out the scores, as DCASE 2026 asks.")
]
Paths = Annotated[list[Path], Argument(help="Audio or video files, or folders of them.")]
Labels = Annotated[Path, Argument(help="True windows: a label file, or a folder of them.")]
FigureFormat = Annotated[
    Literal["table", "json"], Option("--format", help="How to print the figures.")
]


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


def options_from(group: type, parameter: str) -> Callable[[Command], Command]:
    """A decorator that shows Typer the fields of a dataclass in place of `parameter`."""
    fields = inspect.signature(group).parameters

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_group(**given: Any) -> None:
            values = {name: given.pop(name) for name in fields}
            command(**given, **{parameter: group(**values)})

        others = [p for p in inspect.signature(command).parameters.values() if p.name != parameter]
        named = [p.replace(kind=p.KEYWORD_ONLY) for p in (*others, *fields.values())]
        with_group.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
        return with_group

    return decorate


engine_options = options_from(Engine, "engine")
