"""Where the shipped files lie, and how outputs are written."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel holds these folders inside the package; a checkout holds them beside it.
_SHIPPED = _PACKAGE if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent
WEIGHTS = _SHIPPED / "weights"
ASSETS = _SHIPPED / "assets"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
