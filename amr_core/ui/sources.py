"""The files that are open, and what has been computed from them.

Only the holder of an upload's random token can reach it.
"""

import json
import os
import re
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from filelock import FileLock

from amr_core.core.errors import AmrError
from amr_core.core.recording import Selection
from amr_core.formats.survey import FileInfo
from amr_core.runtime.files import ASSETS
from amr_core.runtime.settings import settings
from amr_core.ui.hosted import HostedArchive, stamp
from amr_core.ui.preview import Preview
from amr_core.ui.work import SourceName

LIFETIME = 3600  # seconds since the last use
EXAMPLES = json.loads((ASSETS / "examples.json").read_bytes())
_SECONDS_IN_MEMORY = 12 * 3600  # of audio; older sources are read from the cache again
_LEAST_SECONDS = 1200
IN_USE = "in-use"  # a file in each server's folder, locked for as long as that server lives
_OURS = ".amr-upload"  # an empty folder beside an upload; other apps share Gradio's folder
Value = TypeVar("Value")


@dataclass(eq=False)
class Source:
    name: str  # what the visitor sees in place of `path`
    path: Path
    folder: Path | None = None  # an upload's; deleted with it
    duration: float = 0.0  # known once it is encoded
    used: float = field(default_factory=time.monotonic)
    files: dict[Selection, FileInfo] = field(default_factory=dict)  # what playback needs
    previews: dict[Hashable, Preview] = field(default_factory=dict)  # while it is encoded
    memory: dict[str, dict[Hashable, Any]] = field(default_factory=dict)  # may go at any time

    def recall(self, kind: str, key: Hashable) -> Any:
        return self.memory.get(kind, {}).get(key)

    def memoised(self, kind: str, key: Hashable, compute: Callable[[], Value], most: int) -> Value:
        """Keeps the `most` values of a kind that were used last."""
        if (value := self.recall(kind, key)) is None:
            value = compute()
        others = [item for item in self.memory.get(kind, {}).items() if item[0] != key]
        self.memory[kind] = dict([*others, (key, value)][-most:])  # whole, for other threads
        return value


def portable_name(name: str) -> str:
    """As close to `name` as any file system allows."""
    portable = re.sub(r'[\x00-\x1f:*?"<>|/\\]', "_", name).encode(errors="replace")[-200:]
    return portable.decode(errors="ignore").strip(". ") or "_"


def mark_upload(path: Path) -> None:
    """Let any server delete it when it expires. Gradio forgets its uploads when it is killed."""
    with suppress(FileExistsError):
        (path.parent / _OURS).mkdir()


class Sources:
    """Bounded in memory and in time. Safe to share among threads.

    Uploads and exports lie inside `gradio_folder`, whose files Gradio serves by their full paths.
    """

    def __init__(self, gradio_folder: Path, archive: HostedArchive | None = None) -> None:
        gradio_folder.mkdir(parents=True, exist_ok=True)
        self.gradio_folder, self.archive = gradio_folder.resolve(), archive
        self._root = TemporaryDirectory(None, "amr-", gradio_folder, ignore_cleanup_errors=True)
        self.root = Path(self._root.name).resolve()
        self._in_use = FileLock(self.root / IN_USE, thread_local=False)
        self._in_use.acquire()
        self._open: dict[Hashable, Source] = {}  # the most recently used last
        self._lock = threading.Lock()

    def adopt(self, uploaded: Path, name: str, keep: bool = False) -> SourceName:
        """Take over a file that Gradio has received, or with `keep` a link to it."""
        uploaded = self._received(uploaded)
        name = re.split(r"[/\\]", name)[-1][-1000:] or "recording"
        # Error messages quote the name on disk, and it may tell the date, so it stays close.
        folder = self.root / secrets.token_hex(16)
        path = folder / "upload" / portable_name(name)
        with self._lock:
            self._open[folder.name] = Source(name, path, folder)
        path.parent.mkdir(parents=True)
        if keep:
            path.hardlink_to(uploaded)
        else:
            uploaded.rename(path)
        return SourceName(kind="upload", name=name, size=path.stat().st_size, token=folder.name)

    def extend(self, named: SourceName, uploaded: Path) -> SourceName:
        """Add the next piece to an upload."""
        source, piece = self.get(named), self._received(uploaded)
        if not source.folder:
            raise AmrError("Only an upload can be added to.")
        path = source.path
        size, most = path.stat().st_size + piece.stat().st_size, settings().largest_upload
        try:
            if size > most:
                raise AmrError(f"The file is larger than the limit of {most // 2**20} MB.")
            with piece.open("rb") as content, path.open("ab") as file:
                shutil.copyfileobj(content, file)
        finally:
            piece.unlink()
        return named.model_copy(update={"size": size})

    def get(self, named: SourceName) -> Source:
        key: Hashable = named.token
        new = None
        if named.kind != "upload":
            path = self._hosted_path(named)
            new = Source(named.name or path.name, path)
            key = new.path, named.name and stamp(new.path)
        with self._lock:
            if not (source := self._open.pop(key, new)):
                raise AmrError(f"{named.name} is no longer on the server; open it again.")
            self._open[key], source.used = source, time.monotonic()
            seconds = 0.0
            for other in reversed(self._open.values()):
                seconds += max(other.duration, _LEAST_SECONDS)
                if seconds > _SECONDS_IN_MEMORY and other is not source:
                    other.memory = {}
        return source

    def keep_alive(self, token: str) -> bool:
        """False if the upload is gone."""
        if source := self._open.get(token):
            source.used = time.monotonic()
        return bool(source)

    def close(self, token: str) -> None:
        with self._lock:
            source = self._open.pop(token, None)
        if source and source.folder:
            shutil.rmtree(source.folder, ignore_errors=True)

    def export_folder(self, source: Source) -> Path:
        """A new one, which goes with an upload or else when it expires."""
        (folder := (source.folder or self.root) / f"export-{secrets.token_hex(16)}").mkdir()
        return folder

    def expire(self) -> None:
        """Also deletes what a job wrote after its source was closed, and cut-off uploads."""
        self._delete_abandoned()
        paths = [*self.root.iterdir(), *self.gradio_folder.glob("tmp*")]
        with self._lock:
            oldest = time.monotonic() - LIFETIME
            self._open = {key: each for key, each in self._open.items() if each.used > oldest}
            staying = {*self._open, IN_USE}
            closed = [path for path in paths if path.name not in staying]
        for mark in self.gradio_folder.glob(f"*/{_OURS}"):
            with suppress(OSError):
                if time.time() - mark.parent.stat().st_mtime > LIFETIME:
                    shutil.rmtree(mark.parent)
        for path in closed:
            with suppress(OSError):
                is_upload = not path.name.startswith(("tmp", "export"))
                if is_upload or time.time() - path.stat().st_mtime > LIFETIME:
                    (shutil.rmtree if path.parent == self.root else os.unlink)(path)

    def _delete_abandoned(self) -> None:
        """The folders of servers that were killed."""
        for path in self.gradio_folder.glob(f"amr-*/{IN_USE}"):
            with suppress(OSError), FileLock(path, timeout=0):  # a Timeout is an OSError
                shutil.rmtree(path.parent, ignore_errors=True)

    def without_paths(self, message: str) -> str:
        folders = [ASSETS, *([self.archive.folder] if self.archive else [])]
        patterns = [
            rf"{re.escape(str(self.root))}.\w+.\w[\w-]*",
            *map(re.escape, map(str, folders)),
        ]
        return re.sub(rf"(?:{'|'.join(patterns)})[/\\]?", "", message)

    def _received(self, path: Path) -> Path:
        path = path.resolve()
        if path.parent.parent != self.gradio_folder or not path.is_file():
            raise AmrError("Upload the file; the server opens no address and no path.")
        return path

    def _hosted_path(self, named: SourceName) -> Path:
        path = None
        if named.kind == "example" and any(each["file"] == named.name for each in EXAMPLES):
            path = ASSETS / named.name
        elif named.kind == "archive" and self.archive:
            path = self.archive.path_of(named.name) if named.name else self.archive.folder
        if not (path and path.exists()):
            raise AmrError(f"The server offers no {named.name or 'archive'}.")
        return path
