"""The cache's folder: what it holds, and what is removed from it.

features/  entries, bounded in size; the least recently used go first
index/     entries that stay until their file is indexed anew or they are removed
sources/   for each indexed file, its path and its entry's name
digests/   memoised digests of files
"""

import json
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from amr_core.audio.folders import recordings_in
from amr_core.core.errors import RecordingError
from amr_core.core.recording import Selection
from amr_core.features.entries import Header, entry_name, read_header
from amr_core.runtime.digests import text_digest
from amr_core.runtime.files import write_text

_ABANDONED = 600  # seconds without a write, after which a .part file has no writer


def touch(entry: Path) -> None:
    now = time.time_ns()  # the file system's own clock is too coarse to rank by
    os.utime(entry, ns=(now, now))


def listing(area: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """An area's files. Also removes the scratch files that killed processes have left there."""
    for path in area.iterdir() if area.is_dir() else ():
        with suppress(OSError):  # another process may be removing files too
            stat = path.stat()
            if path.suffix != ".part":
                yield path, stat
            elif time.time() - stat.st_mtime > _ABANDONED:
                path.unlink()


def evict(area: Path, limit: float, target: float, spare: Path) -> int:
    """If the area is above `limit` bytes, shrink it to `target`. Returns the bytes left."""
    entries = sorted(listing(area), key=lambda pair: pair[1].st_mtime_ns)
    total = sum(stat.st_size for _, stat in entries)
    for entry, stat in entries if total > limit else ():
        if total > target and entry != spare:
            entry.unlink(missing_ok=True)
            total -= stat.st_size
    return total


def note_source(cache: Path, path: Path, encoder: str, selection: Selection, name: str) -> str:
    """Record that a file is indexed under `name`. Returns the name that it had before."""
    source = str(path.resolve())
    note = (
        cache
        / "sources"
        / f"{text_digest(source, encoder, selection.track, selection.channel)[:40]}.json"
    )
    before = _read_note(note).get("entry", "")
    if before != name:
        write_text(note, json.dumps({"version": 1, "source": source, "entry": name}))
    return before


def remove_replaced(cache: Path, names: Collection[str]) -> None:
    """Remove the index entries of files' earlier versions, unless another file still has one."""
    for name in set(names) - _notes(cache).keys() if names else ():
        (cache / "index" / name).unlink(missing_ok=True)


@dataclass(frozen=True)
class StoredEntry:
    path: Path
    size: int  # bytes
    header: Header | None  # None if it is damaged
    notes: dict[Path, Path]  # for each file in sources/ that names it, the recording

    @property
    def area(self) -> str:
        return self.path.parent.name

    @property
    def sources(self) -> list[Path]:
        """The files that are known to have had this content."""
        made_from = [self.header.source] if self.header and self.header.source else []
        return sorted(self.notes.values()) or made_from

    def name_for(self, recording: Path) -> str | None:
        """The name of a file's entry under this one's encoder and selection."""
        with suppress(RecordingError, OSError):
            if header := self.header:
                return entry_name(recording, header.encoder, header.selection, self.path.parents[1])
        return None

    def is_stale(self) -> bool:
        """Damaged, or made from files that have all changed, or gone from a folder that has not."""
        if not self.header:
            return True
        is_reachable = self.sources and all(map(_folder_is_there, self.sources))
        return bool(is_reachable) and self.path.name not in map(self.name_for, self.sources)

    def remove(self) -> None:
        for path in (self.path, *self.notes):
            path.unlink(missing_ok=True)


def stored_entries(cache: Path) -> list[StoredEntry]:
    notes = _notes(cache)
    return [
        StoredEntry(
            path, stat.st_size, read_header(path), notes[path.name] if area == "index" else {}
        )
        for area in ("index", "features")
        for path, stat in sorted(listing(cache / area))
        if path.suffix == ".safetensors"
    ]


def entries_of(paths: Sequence[Path], entries: Sequence[StoredEntry]) -> list[StoredEntry]:
    """Those made from files at or under `paths`, or that have the content of a file there now."""
    roots = [path.resolve() for path in paths]
    files = recordings_in(path for path in paths if path.exists())
    kinds = {(e.header.encoder, e.header.selection): e for e in entries if e.header}.values()
    names = {kind.name_for(file) for kind in kinds for file in files}
    return [
        entry
        for entry in entries
        if entry.path.name in names
        or any(source.is_relative_to(root) for source in entry.sources for root in roots)
    ]


def remove_digests(cache: Path) -> None:
    for path, _ in listing(cache / "digests"):
        path.unlink(missing_ok=True)


def _folder_is_there(source: Path) -> bool:
    """A drive that is not connected shows as a missing or an empty folder."""
    with suppress(OSError):
        return any(source.parent.iterdir())
    return False


def _notes(cache: Path) -> dict[str, dict[Path, Path]]:
    """For each entry's name, its notes and their recordings."""
    notes = defaultdict[str, dict[Path, Path]](dict)
    for path, _ in listing(cache / "sources"):
        if note := _read_note(path):
            notes[note["entry"]][path] = Path(note["source"])
    return notes


def _read_note(path: Path) -> dict[str, str]:
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return {}
