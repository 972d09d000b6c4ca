"""Finding recordings on disk."""

import logging
import mimetypes
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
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
_OTHER_SUFFIXES = {".ann", ".lab", ".textgrid", ".edl", ".fcpxml", ".xml", ".jsonl", ".toml"}
_OTHER_SUFFIXES |= {".sound", ".npz", ".safetensors", ".db", ".ini"}
_VIDEO_SUFFIXES = {".ts", ".mts"}  # some systems list these as source code
CLIP_COMMENT = "A clip cut by amr"  # in the header of each clip that we write
_CLIP_NAME = re.compile(r"_\d+\.\ds\.wav$")

OnError = Callable[[Path, str], None]  # a folder or link that is passed over, and the reason


def _log_passed_over(path: Path, reason: str) -> None:
    log.warning("Passed over %s: %s", path, reason)


def recordings_in(
    paths: Iterable[Path], on_error: OnError | None = None, follow_links: bool = True
) -> list[Path]:
    """The files named, and those in the folders named that may hold sound; each once.

    Clips of earlier searches are left out of a folder, unless it holds nothing else.
    """
    found: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise AmrError(f"{path} does not exist.")
        files = [path]
        if path.is_dir():
            files = list(_walk(path, on_error or _log_passed_over, follow_links))
            files = [file for file in files if not _is_clip(file)] or files
        for file in files:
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


def _walk(root: Path, on_error: OnError, follow_links: bool) -> Iterator[Path]:
    """Linked folders come last, so that a file with a real path in `root` is named by that."""
    real_root, pending, visited = root.resolve(), deque([root]), set[str]()

    def report(error: OSError) -> None:
        on_error(Path(error.filename), f"{error.strerror}.")

    def is_followed(link: Path) -> bool:
        target = Path(os.path.realpath(link))
        if not follow_links and not target.is_relative_to(real_root):
            on_error(link, "It is a link that leads out of the folder.")
        elif target in real_root.parents:
            on_error(link, "It is a link to a folder above the one searched.")
        else:
            return follow_links
        return False

    while pending:
        for parent, folders, names in os.walk(pending.popleft(), onerror=report):
            if (real := os.path.realpath(parent)) in visited:
                folders.clear()
                continue
            visited.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            links = filter(Path.is_symlink, (Path(parent, name) for name in folders))
            pending.extend(filter(is_followed, links))
            for path in (Path(parent, name) for name in sorted(names)):
                if _may_hold_sound(path) and (not path.is_symlink() or is_followed(path)):
                    yield path


def _may_hold_sound(path: Path) -> bool:
    suffix = path.suffix.lower()
    other = (mimetypes.guess_type(f"x{suffix}")[0] or "").startswith(_OTHER_TYPES)
    other = (other or suffix in _OTHER_SUFFIXES) and suffix not in _VIDEO_SUFFIXES
    return not (other or path.name.startswith("."))


def _is_clip(path: Path) -> bool:
    if _CLIP_NAME.search(path.name) and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return CLIP_COMMENT.encode() in file.read(2048)
    return False
