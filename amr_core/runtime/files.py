"""Where the shipped files lie, and how outputs are checked and written."""

import os
import shutil
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from amr_core.core.errors import AmrError

_PACKAGE = Path(__file__).parents[1]
# A wheel holds these folders inside the package; a checkout holds them beside it.
_SHIPPED = _PACKAGE if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent
WEIGHTS = _SHIPPED / "weights"
ADAPTER = "encoder.safetensors"  # a built-in encoder's weights, in WEIGHTS or an ensemble
ASSETS = _SHIPPED / "assets"

# /dev/stdout and its like lead to a regular file when the shell redirects them.
_DESCRIPTOR_FOLDERS = {Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd")}
_HEAD_BYTES = 2**16

Replaceable = Callable[[Path], bool]


def check_output(
    path: Path, inputs: Iterable[Path] = (), replaceable: Replaceable = lambda _: False
) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy a file.

    `inputs` are the files and folders that the command reads. `replaceable` recognises an earlier
    output of the same kind, which is the only file with content that may be replaced.
    """
    if path.is_dir():
        raise AmrError(f"{path} is a folder; name a file.")
    if _is_stream(path):
        return
    target = Path(os.path.realpath(path))
    if target.exists():
        sources = [source for source in inputs if source.exists()]
        if any(map(target.samefile, sources)):
            raise AmrError(f"{path} is an input of this command; write somewhere else.")
        is_empty = target.is_file() and not target.stat().st_size
        # In a folder that is read, even an empty file has a meaning: a track without labels.
        is_read = any(target.is_relative_to(source.resolve()) for source in sources)
        if (is_read or not is_empty) and not (target.is_file() and replaceable(target)):
            raise AmrError(f"{path} holds other work; remove it, or write somewhere else.")
        if not os.access(target, os.W_OK):
            raise AmrError(f"{path} is read-only.")
    check_output_folder(target.parent)


def check_output_folder(folder: Path) -> None:
    """Refuse a folder in which no file can be made. It need not exist yet."""
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    if not nearest.is_dir():
        raise AmrError(f"{nearest} is a file, not a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise AmrError(f"The folder {nearest} is read-only.")


def check_distinct(*outputs: Path | None) -> None:
    """Refuse outputs of one command that would replace each other."""
    uses = Counter(os.path.realpath(path) for path in outputs if path and not _is_stream(path))
    if twice := [path for path, count in uses.items() if count > 1]:
        raise AmrError(f"{twice[0]} is named for two outputs; give each its own name.")


def starts_like(*marks: str) -> Replaceable:
    """Recognises a text file by phrases that all occur near its start."""

    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        return all(mark.encode() in head for mark in marks)

    return matches


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path whose content goes to `path` only if the block ends well.

    A symlink is followed, a pipe or device is written to, and a file keeps its mode.
    """
    if _is_stream(path):
        with TemporaryDirectory() as folder:
            yield (scratch := Path(folder, "output"))
            with scratch.open("rb") as source, path.open("ab") as stream:
                shutil.copyfileobj(source, stream)
        return
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        if mode := _mode(target):
            scratch.touch(0o600)  # a private file's new content is never open to others
        yield scratch
        if mode:
            scratch.chmod(mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def copy_file(source: Path, destination: Path) -> None:
    with replacing(destination) as scratch:
        shutil.copyfile(source, scratch)


def _is_stream(path: Path) -> bool:
    is_special = path.is_fifo() or path.is_char_device()
    return is_special or (path.parent in _DESCRIPTOR_FOLDERS and path.is_file())


def _mode(path: Path) -> int | None:
    try:
        return path.stat().st_mode
    except FileNotFoundError:
        return None
