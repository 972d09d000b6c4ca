"""Cut moments out of recordings, at the recording's own rate, channels and bit depth."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import soundfile

from amr_core.audio.decoding import AudioFile
from amr_core.audio.folders import CLIP_COMMENT
from amr_core.core.errors import AmrError
from amr_core.core.recording import Recording
from amr_core.core.spans import Array
from amr_core.runtime.files import replacing

if TYPE_CHECKING:
    from amr_core.formats.survey import FileInfo, FileResult

_LARGEST_WAV = 2**32 - 2**16  # bytes
# For each sample format of the decoder: one that holds it and that soundfile takes, and the
# file's subtype. Lossy codecs decode to floats, which may pass full scale and are kept so.
_DEPTHS = {
    "u8": ("s16", "PCM_U8"),
    "s16": ("s16", "PCM_16"),
    "s32": ("s32", "PCM_24"),
    "s64": ("dbl", "DOUBLE"),
    "flt": ("flt", "FLOAT"),
    "dbl": ("dbl", "DOUBLE"),
}
_NAME_BYTES = 80  # of the query, and of the source's name
Item = TypeVar("Item")


def write_clips(results: Sequence["FileResult"], folder: Path) -> list[Path]:
    """A WAV file for each moment, best first, in a new subfolder of `folder` for each query."""
    paths = []
    for query in dict.fromkeys(result.query for result in results):
        found = [(m, r.info) for r in results if r.query == query for m in r.moments]
        if not found:
            continue
        subfolder, digits = _new_folder(folder, _slug(query)), max(3, len(str(len(found))))
        for rank, (moment, source) in enumerate(sorted(found, key=lambda pair: -pair[0].score), 1):
            words = _slug(query), f"{rank:0{digits}}", _slug(Path(source.name).stem)
            paths.append(subfolder / f"{'_'.join(words)}_{moment.start:.1f}s.wav")
            write_clip(source, moment.start, moment.end, paths[-1])
    return paths


def write_clip(source: "Recording | FileInfo", start: float, end: float, destination: Path) -> None:
    """Write a WAV file whole or not at all. It stops at the recording's end."""
    with _cut(source, start, end) as (rate, subtype, blocks):
        opening = next(blocks)
        kind = "RF64" if (end - start) * rate * opening[0].nbytes > _LARGEST_WAV else "WAV"
        form = rate, opening.shape[1], subtype
        try:
            with (
                replacing(destination) as scratch,
                scratch.open("wb") as file,  # soundfile cannot open every name itself
                soundfile.SoundFile(file.fileno(), "w", *form, format=kind, closefd=False) as clip,
            ):
                clip.comment = CLIP_COMMENT
                for block in chain([opening], blocks):
                    clip.write(block)
        except soundfile.LibsndfileError as error:
            raise AmrError(f"{destination} could not be written: {error.error_string}") from error


def read_clip(source: "Recording | FileInfo", start: float, end: float, rate: int) -> Array:
    """Float samples [samples, channels] at `rate`. More than two channels are mixed to one."""
    with _cut(source, start, end, rate) as (_, _, blocks):
        return np.concatenate(list(blocks))


@contextmanager
def _cut(
    source: "Recording | FileInfo", start: float, end: float, playback_rate: int | None = None
) -> Iterator[tuple[int, str, Iterator[np.ndarray]]]:
    """The clip's rate, its subtype, and at least one block [samples, channels].

    One track keeps its format, unless it is for playback. Several are mixed as for a search.
    """
    if not 0 <= start < end < math.inf:
        raise AmrError(f"A clip must start at 0 s or later and then end, not {start:g}-{end:g} s.")
    file = AudioFile(source.path, source.selection, source.seek_points)

    def peek(items: Iterator[Item]) -> tuple[Item, Iterator[Item]]:
        if (first := next(items, None)) is None:
            raise AmrError(f"{source.path.name} ends before {start:g} s.")
        return first, chain([first], items)

    with closing(file.parts(start)) as opened:
        decoders, parts = peek(opened)
        codec = decoders[0].codec
        if len(decoders) > 1 or (playback_rate and codec.channels > 2):
            rate, subtype = playback_rate or source.sample_rate, "FLOAT"
            blocks: Iterator[np.ndarray] = (
                block[:, None] for part in parts for block in file.mono(part, rate, start)
            )
        else:
            frame, frames = peek(frame for part in parts for frame in file.frames(part[0], start))
            rate = playback_rate or frame.sample_rate
            sample_format, subtype = _DEPTHS["flt" if playback_rate else frame.format.packed.name]
            if subtype == "PCM_24" and "32" in codec.name:  # both decode to 32 bits
                subtype = "PCM_32"
            blocks = file.samples(frames, sample_format, rate, frame.layout)
        yield (
            rate,
            subtype,
            _first(max(round(end * rate) - round(start * rate), 1), peek(blocks)[1]),
        )


def _first(samples: int, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for block in blocks:
        yield block[:samples]
        if (samples := samples - len(block)) <= 0:
            return


def _slug(text: str) -> str:
    """Letters, digits and hyphens, which are safe in a name on any system."""
    words = re.sub(r"[^\w.-]+", "-", text).encode()[:_NAME_BYTES].decode(errors="ignore")
    return words.strip("-.") or "clip"


def _new_folder(parent: Path, name: str) -> Path:
    """The first of `name`, `name-2`, ... that does not exist, so that two searches never mingle."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            (folder := parent / (name if number == 1 else f"{name}-{number}")).mkdir()
            break
    return folder
