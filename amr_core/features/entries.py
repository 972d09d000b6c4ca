"""An entry: one encoded recording as a file, named by the audio's content and the encoder."""

import json
import zlib
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from amr_core.audio.containers import headerless_format, require_file
from amr_core.core.recording import EVERYTHING, Recording, Selection, Track
from amr_core.runtime.digests import file_digest, memoised, text_digest
from amr_core.runtime.files import replacing

# Version 1 holds one track, timed by counting its samples, and has no seek points.
VERSION = 2
_ARRAYS = {1: ("frames", "peaks", "bands"), 2: ("frames", "peaks", "bands", "seek_points")}
_FIGURES = ("encoder", "duration", "sample_rate", "frame_rate", "damaged")


@dataclass(frozen=True)
class Header:
    version: int
    encoder: str
    duration: float
    selection: Selection
    source: Path | None  # the file that it was made from; version 1 does not say


def entry_name(path: Path, encoder: str, selection: Selection, cache: Path) -> str:
    require_file(path)
    parts: list[object] = [memoised(path, file_digest, cache), encoder]
    if (kind := headerless_format(path)) or selection != EVERYTHING:
        parts += [kind, *astuple(selection)]
    return text_digest(*parts)[:40] + ".safetensors"


def write_recording(entry: Path, recording: Recording) -> None:
    arrays = {name: np.ascontiguousarray(getattr(recording, name)) for name in _ARRAYS[VERSION]}
    figures = {name: getattr(recording, name) for name in _FIGURES}
    figures |= {
        "selection": asdict(recording.selection),
        "tracks": [*map(asdict, recording.tracks)],
    }
    text = json.dumps(figures)
    header = {"version": str(VERSION), "figures": text, "crc": _checksum(arrays, text)}
    header["source"] = json.dumps(str(recording.path.resolve()))
    with replacing(entry) as scratch:
        scratch.write_bytes(save(arrays, header))


def read_header(entry: Path) -> Header | None:
    """None if the entry is missing or damaged."""
    with (
        suppress(OSError, SafetensorError, KeyError, ValueError, TypeError),
        safe_open(entry, "np") as file,
    ):
        header = file.metadata()
        figures = json.loads(header["figures"])
        selection = Selection(**figures.get("selection", {}))
        source = Path(json.loads(header["source"])) if "source" in header else None
        return Header(
            int(header["version"]), figures["encoder"], figures["duration"], selection, source
        )
    return None


def read_recording(entry: Path, source: Path, trusted: bool = False) -> Recording | None:
    """None if the entry is missing or damaged. A trusted one is mapped, and read only as needed."""
    with (
        suppress(OSError, SafetensorError, KeyError, ValueError),
        safe_open(entry, "pt" if trusted else "np") as file,
    ):
        header = file.metadata() or {}
        arrays = {
            name: np.asarray(file.get_tensor(name)) for name in _ARRAYS[int(header["version"])]
        }
        if trusted or header["crc"] == _checksum(arrays, header["figures"]):
            figures = json.loads(header["figures"])
            figures["selection"] = Selection(**figures.get("selection", {}))
            figures["tracks"] = tuple(Track(**track) for track in figures.get("tracks", ()))
            if "seek_points" in arrays:  # copied, so that keeping them does not keep the map open
                arrays["seek_points"] = arrays["seek_points"].copy()
            return Recording(source, **figures | arrays)
    return None


def _checksum(arrays: dict[str, np.ndarray], figures: str) -> str:
    layout = [
        (array.shape, array.dtype.str, zlib.crc32(array.ravel().data)) for array in arrays.values()
    ]
    return text_digest(layout, figures)
