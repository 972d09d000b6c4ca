"""Digests of values and of files."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from amr_core.runtime.files import write_text

SETTLED = 2  # seconds; a younger file could change again within one tick of its file system


def text_digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def memoised(path: Path, compute: Callable[[Path], str], cache: Path) -> str:
    """Memoise a value in the folder `cache` until the file's size, times or inode change."""
    stat = path.stat()
    stamp = text_digest(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
    memo = cache / "digests" / text_digest(str(path.resolve()))[:40]
    with suppress(OSError, ValueError):
        stored_stamp, value = memo.read_text(encoding="ascii").split()
        if stored_stamp == stamp:
            return value
    value = compute(path)
    if time.time() - stat.st_ctime > SETTLED:
        with suppress(OSError):
            write_text(memo, f"{stamp} {value}")
    return value
