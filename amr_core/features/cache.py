"""Encoded recordings on disk, keyed by the file's content and the encoder's identity."""

import json
import logging
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from amr_core.audio.decoding import require_file
from amr_core.core.errors import AmrError, RecordingError
from amr_core.core.recording import Recording
from amr_core.encoders.base import Encoder
from amr_core.features.encoding import EncodeSamples, Progress, encode_file, encode_samples
from amr_core.runtime.digests import file_digest, memoised, text_digest
from amr_core.runtime.files import replacing
from amr_core.runtime.settings import settings

log = logging.getLogger(__name__)

# Encodes files, in any order and anywhere. A file that cannot be read comes back with its error.
EncodeFiles = Callable[[Iterator[Path]], Iterable[tuple[Path, Recording | Exception]]]

VERSION = 1
_ARRAYS = ("frames", "peaks", "bands")
_FIGURES = ("encoder", "duration", "sample_rate", "frame_rate", "damaged")


def write_recording(entry: Path, recording: Recording) -> None:
    arrays = {name: np.ascontiguousarray(getattr(recording, name)) for name in _ARRAYS}
    figures = json.dumps({name: getattr(recording, name) for name in _FIGURES})
    header = {"version": str(VERSION), "figures": figures, "crc": _checksum(arrays, figures)}
    with replacing(entry) as scratch:
        scratch.write_bytes(save(arrays, header))


def read_recording(entry: Path, source: Path, trusted: bool = False) -> Recording | None:
    """None if the entry is missing or damaged. A trusted one is mapped, and read only as needed."""
    with (
        suppress(OSError, SafetensorError, KeyError),
        safe_open(entry, "pt" if trusted else "np") as file,
    ):
        header = file.metadata() or {}
        arrays = {name: np.asarray(file.get_tensor(name)) for name in _ARRAYS}
        whole = trusted or header["crc"] == _checksum(arrays, header["figures"])
        if whole and header["version"] == str(VERSION):
            return Recording(source, **json.loads(header["figures"]) | arrays)
    return None


def _checksum(arrays: dict[str, np.ndarray], figures: str) -> str:
    layout = [(array.shape, array.dtype.str, zlib.crc32(array.data)) for array in arrays.values()]
    return text_digest(layout, figures)


def _touch(entry: Path) -> None:
    now = time.time_ns()  # the file system's own clock is too coarse to rank by
    os.utime(entry, ns=(now, now))


class FeatureCache:
    """`features/` is bounded, least recently used first. `index/` holds what must never go."""

    def __init__(self, folder: Path | None = None, encode: EncodeSamples = encode_samples) -> None:
        self.encode = encode
        self.folder = folder or settings().cache_dir
        self.limit = settings().cache_gb * 1e9

    def encoded(
        self,
        path: Path,
        encoder: Encoder,
        progress: Progress | None = None,
        encode: Callable[[Path, Encoder, Progress | None], Recording] | None = None,
    ) -> Recording:
        key = self.key(path, encoder.identity)
        recording = self.load(key, path)
        if recording is None:
            recording = (
                encode(path, encoder, progress)
                if encode
                else encode_file(path, encoder, progress, self.encode)
            )
            if key == self.key(path, encoder.identity):  # else it is still being written
                self.store(key, recording)
        return recording

    def index(
        self, paths: Iterable[Path], encoder: str, encode_files: EncodeFiles
    ) -> Iterator[tuple[Path, bool | Exception]]:
        """Keep each file's features for good. Yields whether it had to be encoded, or its error."""
        keys: dict[Path, str] = {}
        outcomes: list[tuple[Path, bool | Exception]] = []

        def missing() -> Iterator[Path]:
            for path in paths:
                try:
                    keys[path] = self.key(path, encoder)
                except (RecordingError, OSError) as error:
                    outcomes.append((path, error))
                    continue
                if self.pin(keys[path], path):
                    outcomes.append((path, False))
                else:
                    yield path

        for path, recording in encode_files(missing()):
            if isinstance(recording, Exception):
                yield path, recording
            elif recording.encoder != encoder:
                raise AmrError(f"A worker has other weights than this machine's {encoder}.")
            elif not path.exists() or self.key(path, encoder) != keys[path]:
                yield path, RecordingError(f"{path.name} changed while it was read.")
            else:
                recording.warn_if_damaged()
                yield path, self.pin(keys[path], path, recording)
        yield from outcomes

    def key(self, path: Path, encoder: str) -> str:
        require_file(path)
        return text_digest(memoised(path, file_digest, self.folder), encoder)[:40] + ".safetensors"

    def load(self, key: str, source: Path) -> Recording | None:
        def state(entry: Path) -> str:
            return "whole" if read_recording(entry, source) else "damaged"

        with suppress(OSError):  # it is not indexed
            if memoised(entry := self.folder / "index" / key, state, self.folder) == "whole":
                return read_recording(entry, source, trusted=True)
        if recording := read_recording(entry := self.folder / "features" / key, source):
            with suppress(OSError):  # a read-only cache still serves
                _touch(entry)
        return recording

    def store(self, key: str, recording: Recording) -> None:
        """A cache that cannot be written costs time, not the result."""
        try:
            write_recording(entry := self.folder / "features" / key, recording)
            _touch(entry)
            self._evict(spare=key)
        except OSError as error:
            log.warning("The features were not cached in %s: %s.", self.folder, error.strerror)

    def pin(self, key: str, source: Path, recording: Recording | None = None) -> bool:
        """Keep for good the recording given, or the one cached. False if there is neither."""
        entry, cached = (self.folder / shelf / key for shelf in ("index", "features"))
        if recording is None and read_recording(entry, source):
            return True
        if recording := recording or read_recording(cached, source):
            write_recording(entry, recording)
            cached.unlink(missing_ok=True)
        return recording is not None

    def _evict(self, spare: str) -> None:
        entries = []
        for entry in (self.folder / "features").iterdir():
            with suppress(FileNotFoundError):  # another process may be evicting too
                entries.append((entry.stat().st_mtime, entry.stat().st_size, entry))
        total = 0
        for _, size, entry in sorted(entries, reverse=True):
            total += size
            if total > self.limit and entry.name != spare:
                entry.unlink(missing_ok=True)
