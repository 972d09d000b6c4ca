"""The hub's refusal of the default encoder, kept so that not every command waits for it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from amr_core.core.errors import RefusedError
from amr_core.runtime.files import write_text
from amr_core.runtime.settings import settings

SECONDS = 3600


@contextmanager
def remembering_refusal() -> Iterator[None]:
    """If the block is refused, later ones are refused in the same words without being run."""
    record = _record()
    with suppress(OSError, ValueError):
        if 0 <= time.time() - record.stat().st_mtime < SECONDS:
            raise RefusedError(record.read_text(encoding="utf-8"))
    try:
        yield
    except RefusedError as error:
        with suppress(OSError):
            write_text(record, str(error))
        raise


def forget_refusal() -> None:
    with suppress(OSError):
        _record().unlink()


def _record() -> Path:
    return settings().cache_dir / "refusal.txt"
