"""What each visitor has open. Only the holder of a source's random token can reach it."""

import re
import secrets
import shutil
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from amr_core.core.errors import AmrError
from amr_core.core.recording import Recording, Selection
from amr_core.core.results import Result
from amr_core.formats.survey import FileInfo, Survey
from amr_core.runtime.settings import settings

LIFETIME = 3600  # seconds since the last use
UPLOADS_ON_DISK = 20  # of the largest size
_LEAST_BYTES = 2**20  # what even an empty source counts for, which bounds their number
_SECONDS_IN_MEMORY = 12 * 3600  # of audio; older sources are read from the cache again
_LEAST_SECONDS = 1200
GONE = "This recording is no longer on the server; open it again."


@dataclass(eq=False)
class Source:
    """An upload, or a file or folder of the host's, with all that has been made from it."""

    token: str
    folder: Path  # deleted with the source
    size: int
    name: str = ""  # what the visitor sees in place of `path`
    path: Path = Path()
    duration: float = 0.0  # known once it is encoded
    used: float = field(default_factory=time.monotonic)
    files: dict[Selection, FileInfo] = field(default_factory=dict)  # what playback needs
    # The rest may be dropped at any time, and is then computed again.
    recordings: dict[tuple[str, Selection], Recording] = field(default_factory=dict)  # by encoder
    results: dict[tuple[str, Selection, str], Result] = field(default_factory=dict)  # and query
    surveys: dict[tuple[str, str], Survey] = field(default_factory=dict)  # of an archive

    @property
    def uploaded(self) -> bool:
        return self.path.is_relative_to(self.folder)

    def receive(self, name: str, content: BinaryIO) -> None:
        self.name = re.split(r"[/\\]", name)[-1] or "recording"
        # Error messages quote the name on disk, so it stays close to the visitor's.
        portable = re.sub(r'[\x00-\x1f:*?"<>|]', "_", self.name).encode(errors="replace")[-200:]
        self.path = self.folder / "upload" / (portable.decode(errors="ignore").strip(". ") or "_")
        self.path.parent.mkdir(parents=True)
        with self.path.open("wb") as file:
            shutil.copyfileobj(content, file)


class Sources:
    """Bounded on disk, in memory and in time. Safe to share among threads."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._open: dict[str, Source] = {}  # the most recently used last
        self._lock = threading.Lock()

    def add(self, size: int = 0) -> Source:
        token = secrets.token_hex(16)
        source = Source(token, self.root / token, max(size, _LEAST_BYTES))
        with self._lock:
            total = sum(other.size for other in self._open.values())
            if total + source.size > UPLOADS_ON_DISK * settings().largest_upload:
                raise AmrError("The server has no room for another recording; try again later.")
            self._open[token] = source
        return source

    def get(self, token: str) -> Source:
        with self._lock:
            if token not in self._open:
                raise AmrError(GONE)
            source = self._open[token] = self._open.pop(token)
            source.used = time.monotonic()
            seconds = 0.0
            for other in reversed(self._open.values()):
                seconds += max(other.duration, _LEAST_SECONDS)
                if seconds > _SECONDS_IN_MEMORY and other is not source:
                    other.recordings, other.results, other.surveys = {}, {}, {}
        return source

    def close(self, token: str) -> None:
        with self._lock:
            source = self._open.pop(token, None)
        if source:
            shutil.rmtree(source.folder, ignore_errors=True)

    def expire(self) -> None:
        """Also deletes what a job wrote after its source was closed."""
        folders = list(self.root.iterdir())
        with self._lock:
            oldest = time.monotonic() - LIFETIME
            self._open = {token: s for token, s in self._open.items() if s.used > oldest}
            stale = [folder for folder in folders if folder.name not in self._open]
        for folder in stale:
            shutil.rmtree(folder, ignore_errors=True)
