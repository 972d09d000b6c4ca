"""The `amr` command. Each subcommand imports what it needs when it runs, so that help is quick."""

import atexit
import gc
import logging
import sys
from importlib import import_module

import typer

from amr_core.core.errors import AmrError

app = typer.Typer(
    help="Describe a sound and find it in long recordings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# Each is a function in the module of its name.
COMMANDS = (
    *("serve", "search", "describe", "count", "teach", "index", "cache", "check"),
    *("predict", "evaluate", "fuse", "prune", "train"),
)
for name in COMMANDS:
    app.command()(getattr(import_module(f"{__name__}.{name}"), name))


def _skip_last_collection() -> None:
    # torch's optimisers load triton, which reports each uncollected object as a leak.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    """Results go to standard output; notices and errors to standard error."""
    # Libraries make a million lasting objects as they load. By default Python would search them
    # for garbage again and again, and once more as it exits: a third of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
    notices = logging.getLogger("amr_core")
    notices.addHandler(logging.StreamHandler())
    notices.setLevel(logging.INFO)
    try:
        app()
    except AmrError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
