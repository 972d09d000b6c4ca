"""`amr serve`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from amr_core.cli.options import Engine, engine_options


@engine_options
def serve(
    engine: Engine,
    port: Annotated[int | None, Option(min=1, max=65535, help="By default 7860.")] = None,
    host: Annotated[str, Option(help="0.0.0.0 opens the page to your network.")] = "127.0.0.1",
    archive: Annotated[Path | None, Option(help="A folder that visitors may search.")] = None,
    follow_links: Annotated[
        bool, Option("--follow-links", help="Also share what links in the archive lead to.")
    ] = False,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A name by which a proxy reaches the page.")
    ] = None,
    offer: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another encoder that visitors may choose.")
    ] = None,
) -> None:
    """Open the search page."""
    from amr_core.ui.hosted import HostedArchive
    from amr_core.ui.server import launch

    hosted = HostedArchive(archive, follow_links) if archive else None
    retrievers = [engine.load()]
    retrievers += [replace(engine, encoder=name, checkpoint=None).load() for name in offer or []]
    launch(retrievers, host, port, hosted, allow_host or ())
