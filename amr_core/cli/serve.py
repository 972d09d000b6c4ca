"""`amr serve`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from amr_core.cli.options import Engine, engine_options
from amr_core.core.errors import AmrError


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
    auth: Annotated[
        list[str] | None,
        Option(
            metavar="NAME:PASSWORD",
            envvar="AMR_AUTH",
            help="Visitors must sign in. Repeat it for several accounts.",
        ),
    ] = None,
) -> None:
    """Open the search page."""
    accounts = [*map(_account, auth or [])]

    from amr_core.ui.blocks import build_page
    from amr_core.ui.guard import is_loopback
    from amr_core.ui.hosted import HostedArchive
    from amr_core.ui.server import launch

    hosted = HostedArchive(archive, follow_links) if archive else None
    retrievers = [engine.load()]
    retrievers += [replace(engine, encoder=name, checkpoint=None).load() for name in offer or []]
    is_private = is_loopback(host) and not allow_host
    launch(build_page(retrievers, hosted, is_private), host, port, allow_host or (), accounts)


def _account(text: str) -> tuple[str, str]:
    name, _, password = text.partition(":")
    if not (name and password):
        raise AmrError("Give --auth a name and a password, as NAME:PASSWORD.")
    return name, password
