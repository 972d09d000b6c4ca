"""`amr serve`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    pass

from amr_core.cli.options import Engine, engine_options


@engine_options
def serve(
    engine: Engine,
    port: Annotated[int | None, Option(min=1, max=65535, help="By default 7860.")] = None,
    host: Annotated[str, Option(help="0.0.0.0 opens the page to your network.")] = "127.0.0.1",
    archive: Annotated[Path | None, Option(help="A folder that visitors may search.")] = None,
    offer: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another encoder that visitors may choose.")
    ] = None,
) -> None:
    """Open the search page."""
    from amr_core.ui.server import launch

    retrievers = [engine.load()]
    retrievers += [replace(engine, encoder=name, checkpoint=None).load() for name in offer or []]
    launch(retrievers, host=host, port=port, archive=archive)
