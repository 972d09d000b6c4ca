"""Encode each recording once: look it up by its content, or encode and store it."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from amr_core.core.errors import AmrError, RecordingError
from amr_core.core.recording import EVERYTHING, Recording, Selection
from amr_core.encoders.base import Encoder
from amr_core.encoders.retired import retired, series
from amr_core.features import storage
from amr_core.features.encoding import (
    EncodeSamples,
    Progress,
    confirmed,
    encode_file,
    encode_samples,
)
from amr_core.features.entries import entry_name, read_header, read_recording, write_recording
from amr_core.runtime.digests import memoised
from amr_core.runtime.settings import settings

log = logging.getLogger(__name__)

# Encodes files, in any order and anywhere. A file that cannot be read comes back with its error.
EncodeFiles = Callable[[Iterator[Path]], Iterable[tuple[Path, Recording | Exception]]]

_SLACK = 0.1  # of the size limit: what is stored between two listings of the cache


@dataclass(frozen=True)
class _Key:
    """A file at one moment. It equals a later key only if the file has not changed since."""

    path: Path
    stamp: tuple[int, ...]
    name: str  # of its entry


class FeatureCache:
    """`encode` turns samples into a recording; replace it to do that on another device."""

    def __init__(self, folder: Path | None = None, encode: EncodeSamples = encode_samples) -> None:
        self.folder = folder or settings().cache_dir
        self.limit = settings().cache_gb * 1e9  # bytes, of features/
        self.encode = encode
        self._listed_bytes, self._stored_bytes = math.inf, 0  # at and since the last listing
        self._unmentioned = set(retired())

    def encoded(
        self,
        path: Path,
        encoder: Encoder,
        progress: Progress | None = None,
        selection: Selection = EVERYTHING,
    ) -> Recording:
        key = self._key(path, encoder, selection)
        recording = self._load("index", key, encoder, progress)
        recording = recording or self._load("features", key, encoder, progress)
        if recording is None:
            self._mention_retired(path, encoder, selection)
            recording = encode_file(path, encoder, progress, selection, self.encode)
            if self._is_current(key, encoder, selection):
                self._store(key, recording)
        return recording

    def index(
        self,
        paths: Iterable[Path],
        encoder: Encoder,
        encode_files: EncodeFiles,
        selection: Selection = EVERYTHING,
    ) -> Iterator[tuple[Path, bool | Exception]]:
        """Keep each file's features for good. Yields whether it had to be encoded, or its error."""
        keys: dict[Path, _Key] = {}
        not_encoded: list[tuple[Path, bool | Exception]] = []
        replaced: set[str] = set()

        def keep(key: _Key, recording: Recording | None) -> None:
            if recording:
                write_recording(self.folder / "index" / key.name, recording)
                (self.folder / "features" / key.name).unlink(missing_ok=True)
            before = storage.note_source(
                self.folder, key.path, encoder.identity, selection, key.name
            )
            replaced.update({before} - {"", key.name})

        def missing() -> Iterator[Path]:
            for path in paths:
                try:
                    key = self._key(path, encoder, selection)
                    indexed = self._load("index", key, encoder)
                    cached = None if indexed else self._load("features", key, encoder)
                except (RecordingError, OSError) as error:
                    not_encoded.append((path, error))
                    continue
                if indexed or cached:
                    keep(key, cached)
                    not_encoded.append((path, False))
                else:
                    self._mention_retired(path, encoder, selection)
                    keys[path] = key
                    yield path

        list(storage.listing(self.folder / "index"))  # for its removal of scratch files
        try:
            for path, recording in encode_files(missing()):
                if isinstance(recording, Exception):
                    yield path, recording
                elif (recording.encoder, recording.selection) != (encoder.identity, selection):
                    raise AmrError(
                        f"A worker has other weights for {encoder.name} than this machine."
                    )
                elif not self._is_current(keys[path], encoder, selection):
                    yield path, RecordingError(f"{path.name} changed while it was read.")
                else:
                    recording.warn_if_damaged()
                    keep(keys[path], recording)
                    yield path, True
        finally:  # only now, since a file that comes later may be the earlier version, renamed
            storage.remove_replaced(self.folder, replaced)
        yield from not_encoded

    def _key(self, path: Path, encoder: Encoder, selection: Selection) -> _Key:
        name, stat = entry_name(path, encoder.identity, selection, self.folder), path.stat()
        return _Key(path, (stat.st_size, stat.st_mtime_ns, stat.st_ino), name)

    def _is_current(self, key: _Key, encoder: Encoder, selection: Selection) -> bool:
        with suppress(RecordingError, OSError):
            return key == self._key(key.path, encoder, selection)
        return False

    def _mention_retired(self, path: Path, encoder: Encoder, selection: Selection) -> None:
        """Say once why an indexed file is encoded again."""
        index = self.folder / "index"
        earlier = [
            each for each in self._unmentioned - {encoder.identity} if series(each) == encoder.name
        ]
        for identity in earlier if index.is_dir() else ():
            if (index / entry_name(path, identity, selection, self.folder)).exists():
                self._unmentioned.discard(identity)
                log.warning(
                    "%s was indexed by an earlier release, whose encoder has been replaced, so it "
                    "is encoded again. To search the old index, pass --encoder %s.",
                    path.name,
                    identity,
                )

    def _load(
        self, area: str, key: _Key, encoder: Encoder, progress: Progress | None = None
    ) -> Recording | None:
        entry = self.folder / area / key.name
        header = read_header(entry)
        if header is None:
            return None
        if header.version == 1:
            old = read_recording(entry, key.path)
            if recording := old and confirmed(old, encoder.framing.sample_rate, progress):
                self._store(key, recording)
            return recording
        if area == "index":  # checked once, then mapped: a search reads little of a large index
            state = memoised(
                entry,
                lambda _: "whole" if read_recording(entry, key.path) else "damaged",
                self.folder,
            )
            return read_recording(entry, key.path, trusted=True) if state == "whole" else None
        with suppress(OSError):  # a read-only cache still serves
            storage.touch(entry)
        return read_recording(entry, key.path)

    def _store(self, key: _Key, recording: Recording) -> None:
        """A cache that cannot be written costs time, not the result."""
        try:
            if (indexed := self.folder / "index" / key.name).exists():
                return write_recording(indexed, recording)
            write_recording(entry := self.folder / "features" / key.name, recording)
            storage.touch(entry)
            self._stored_bytes += entry.stat().st_size
            # Other processes store too, so the folder is listed again even while it seems to fit.
            if self._stored_bytes > min(self.limit - self._listed_bytes, _SLACK * self.limit):
                target = (1 - _SLACK) * self.limit
                self._listed_bytes = storage.evict(entry.parent, self.limit, target, spare=entry)
                self._stored_bytes = 0
        except OSError as error:
            log.warning("The features were not cached in %s: %s.", self.folder, error.strerror)
