"""Adapters of earlier releases, for the ensembles and indexes that were made with them.

Each is a file in `weights/retired`, named by its identity, which also serves as an encoder's name.
"""

import re
from pathlib import Path

from amr_core.runtime.files import WEIGHTS


def retired() -> dict[str, Path]:
    """By identity."""
    return {path.stem: path for path in sorted(WEIGHTS.glob("retired/*.safetensors"))}


def series(name: str) -> str:
    """An encoder's name or identity without any version or digest: "builtin"."""
    return re.sub(r"-[\da-f.]+$", "", name)


def with_retired(name: str, identity: str) -> str:
    """`name`, with each encoder in it replaced by the retired adapter that `identity` holds."""
    adapters = {series(each): each for each in retired() if each in identity}
    return re.sub(r"[^+/]+", lambda part: adapters.get(series(part[0]), part[0]), name)
