"""Cut moments out of recordings, at the recording's own rate, channels and bit depth."""

import math
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, count
from pathlib import Path
from typing import Protocol

import numpy as np
import soundfile

from amr_core.audio.decoding import AudioFile
from amr_core.audio.folders import CLIP_COMMENT
from amr_core.core.errors import AmrError
from amr_core.core.recording import Selection
from amr_core.core.results import Result
from amr_core.core.spans import Array
from amr_core.runtime.files import replacing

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


class Source(Protocol):
    """What a clip needs of a `Recording`."""

    @property
    def path(self) -> Path: ...
    @property
    def selection(self) -> Selection: ...
    @property
    def seek_points(self) -> Array: ...


def write_clips(results: Sequence[Result], folder: Path) -> list[Path]:
    """A WAV file for each moment, best first, in a new subfolder of `folder` for each query."""
    paths = []
    for query in dict.fromkeys(result.query for result in results):
        found = [(m, r.recording) for r in results if r.query == query for m in r.moments]
        if not found:
            continue
        subfolder, digits = _new_folder(folder, _slug(query)), max(3, len(str(len(found))))
        for rank, (moment, source) in enumerate(sorted(found, key=lambda pair: -pair[0].score), 1):
            words = _slug(query), f"{rank:0{digits}}", _slug(Path(moment.file).stem)
            paths.append(subfolder / f"{'_'.join(words)}_{moment.start:.1f}s.wav")
            write_clip(source, moment.start, moment.end, paths[-1])
    return paths


def write_clip(source: Source, start: float, end: float, destination: Path) -> None:
    """Write a WAV file whole or not at all. It stops at the recording's end."""
    rate, subtype, blocks = _cut(source, start, end)
    opening = next(blocks)
    kind = "RF64" if (end - start) * rate * opening[0].nbytes > _LARGEST_WAV else "WAV"
    try:
        with (
            closing(blocks),
            replacing(destination) as scratch,
            scratch.open("wb") as file,
            soundfile.SoundFile(
                file.fileno(), "w", rate, opening.shape[1], subtype, format=kind, closefd=False
            ) as clip,
        ):
            clip.comment = CLIP_COMMENT
            for block in chain([opening], blocks):
                clip.write(block)
    except soundfile.LibsndfileError as error:
        raise AmrError(f"{destination} could not be written: {error.error_string}") from error


def read_clip(source: Source, start: float, end: float, rate: int) -> Array:
    """Float samples [samples, channels] at `rate`. More than two channels are mixed to one."""
    return np.concatenate(list(_cut(source, start, end, rate)[2]))


def _cut(
    source: Source, start: float, end: float, playback_rate: int | None = None
) -> tuple[int, str, Generator[np.ndarray, None, None]]:
    """The clip's rate, its subtype, and at least one block [samples, channels].

    One track keeps its format, unless it is for playback. Several are mixed as for a search.
    """
    if not 0 <= start < end < math.inf:
        raise AmrError(f"A clip must start at 0 s or later and then end, not {start:g}-{end:g} s.")
    file = AudioFile(source.path, source.selection, source.seek_points)
    firsts = (
        (frame, decoder.codec.name, len(decoders))
        for decoders in file.parts(start)
        for decoder in decoders
        for frame in file.frames(decoder, start)
    )
    with closing(firsts):
        first, codec, tracks = next(firsts, (None, "", 0))
    if first is None:
        raise AmrError(f"{source.path.name} ends before {start:g} s.")
    mixed = tracks > 1 or (playback_rate and first.layout.nb_channels > 2)
    rate = playback_rate or max([first.sample_rate] + [t.sample_rate for t in file.tracks if mixed])
    sample_format, subtype = _DEPTHS["flt" if mixed or playback_rate else first.format.packed.name]
    if subtype == "PCM_24" and "32" in codec:  # both decode to 32 bits
        subtype = "PCM_32"

    def blocks() -> Iterator[np.ndarray]:
        for decoders in file.parts(start):
            if mixed:
                yield from (block[:, None] for block in file.mono(decoders, rate, start))
            else:
                yield from file.samples(
                    file.frames(decoders[0], start), sample_format, rate, first.layout
                )

    return rate, subtype, _first(max(round(end * rate) - round(start * rate), 1), blocks())


def _first(samples: int, blocks: Iterable[np.ndarray]) -> Generator[np.ndarray, None, None]:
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
