"""Finding recordings on disk."""

import logging
import mimetypes
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from amr_core.core.errors import AmrError

log = logging.getLogger(__name__)

# A file's content decides whether it is a recording; these names only save opening it.
_OTHER_TYPES = (
    "image/",
    "text/",
    "font/",
    "application/pdf",
    "application/json",
    "application/zip",
)
_OTHER_SUFFIXES = {".jsonl", ".toml", ".textgrid", ".npz", ".safetensors", ".xml", ".db", ".ini"}
_VIDEO_SUFFIXES = {".ts", ".mts"}  # some systems list these as source code


def recordings_in(paths: Iterable[Path]) -> list[Path]:
    """The files named, and those in the folders named that may hold sound; each once."""
    found: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise AmrError(f"{path} does not exist.")
        for file in _walk(path) if path.is_dir() else [path]:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def recordings_by_stem(folder: Path, stems: Iterable[str]) -> dict[str, Path]:
    """The one recording in a folder for each name that labels use."""
    named: dict[str, list[Path]] = {}
    for path in recordings_in([folder]):
        for name in {path.stem, path.name}:
            named.setdefault(name, []).append(path)
    paths = {}
    for stem in stems:
        if stem not in named:
            raise AmrError(f"{folder} holds no recording named {stem}.")
        if len(named[stem]) > 1:
            first, second, *_ = named[stem]
            raise AmrError(f"Both {first} and {second} are named {stem}; keep one in the folder.")
        paths[stem] = named[stem][0]
    return paths


def _walk(folder: Path) -> Iterator[Path]:
    def report(error: OSError) -> None:
        log.warning("Passed over %s: %s.", error.filename, error.strerror)

    for parent, folders, names in os.walk(folder, onerror=report):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            suffix = path.suffix.lower()
            other = (mimetypes.guess_type(f"x{suffix}")[0] or "").startswith(_OTHER_TYPES)
            if suffix in _VIDEO_SUFFIXES or not (other or suffix in _OTHER_SUFFIXES):
                yield path
