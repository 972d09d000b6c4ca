"""A taught sound: a query by example, in a file that any machine and any encoder can use.

The file is safetensors. For each example it holds the features of the encoder that taught it,
and the audio as Opus, from which another encoder makes its own.
"""

import io
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import numpy as np
from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from amr_core.audio.clips import read_clip
from amr_core.audio.downmix import Downmix
from amr_core.core import limits
from amr_core.core.errors import AmrError, RecordingError
from amr_core.core.recording import Recording
from amr_core.query.examples import Example, ExampleQuery, Frequencies
from amr_core.runtime.digests import text_digest
from amr_core.runtime.files import check_output, replacing

KIND, VERSION = "taught sound", 1
_FEATURES = ("frames", "peaks", "bands")
_OPUS_RATE, _OPUS_BITS = 48_000, 48_000  # a second


class _StoredExample(BaseModel, allow_inf_nan=False):
    like: bool
    file: str  # its name alone, since a path may be private
    offset: NonNegativeFloat
    start: NonNegativeFloat
    end: PositiveFloat
    frequencies: Frequencies | None
    duration: PositiveFloat  # of the excerpt
    sample_rate: int


class _Header(BaseModel):
    kind: str = KIND
    version: int = VERSION
    name: str
    words: str
    encoder: str
    frame_rate: PositiveFloat
    examples: list[_StoredExample] = Field(max_length=limits.EXAMPLES)
    digest: str  # of the arrays


def save_sound(query: ExampleQuery, path: Path) -> None:
    """The examples' files must still be there, unless they came from a taught sound."""
    check_output(path, replaceable=is_taught_sound)
    if not query.examples:
        raise AmrError("A taught sound needs an example.")
    arrays: dict[str, np.ndarray] = {}
    stored = []
    for number, example in enumerate(query.examples):
        excerpt = example.excerpt
        arrays |= {f"{number}.{name}": getattr(excerpt, name) for name in _FEATURES}
        arrays[f"{number}.audio"] = np.frombuffer(example.audio or _opus(example), np.uint8)
        stored.append(
            _StoredExample(
                like=number < len(query.like),
                file=excerpt.path.name,
                offset=example.offset,
                start=example.start,
                end=example.end,
                frequencies=example.frequencies,
                duration=excerpt.duration,
                sample_rate=excerpt.sample_rate,
            )
        )
    header = _Header(
        name=query.name,
        words=query.words,
        encoder=excerpt.encoder,
        frame_rate=excerpt.frame_rate,
        examples=stored,
        digest=_digest(arrays),
    )
    with replacing(path) as scratch:
        scratch.write_bytes(save(arrays, {"amr": json.dumps(header.model_dump())}))


def load_sound(path: Path, encoder: str, encode: Callable[[Path], Recording]) -> ExampleQuery:
    """`encode` is called on each example's audio, unless the file has the features of `encoder`."""
    header, arrays = read_sound(path)
    sides: dict[bool, list[Example]] = {True: [], False: []}
    with _reading(path), TemporaryDirectory() as folder:
        for number, stored in enumerate(header.examples):
            audio = arrays[f"{number}.audio"].tobytes()
            if header.encoder == encoder:
                figures = stored.duration, stored.sample_rate, header.frame_rate
                frames, peaks, bands = (arrays[f"{number}.{name}"] for name in _FEATURES)
                excerpt = Recording(Path(), encoder, *figures, frames, peaks, bands)
            else:
                (clip := Path(folder, f"{number}.opus")).write_bytes(audio)
                excerpt = encode(clip)
            excerpt = replace(excerpt, path=Path(stored.file))
            place = stored.offset, stored.start, stored.end, stored.frequencies
            sides[stored.like].append(Example(excerpt, *place, audio))
    return ExampleQuery(sides[True], sides[False], header.words, header.name)


def read_sound(path: Path) -> tuple[_Header, dict[str, np.ndarray]]:
    """The file's content, checked. It needs no encoder."""
    if not path.is_file():
        raise AmrError(f"There is no file {path}; `amr teach` makes a taught sound.")
    if not is_taught_sound(path):
        raise AmrError(f"{path} is not a taught sound, or is cut short; `amr teach` makes one.")
    with _reading(path), safe_open(path, "np") as file:
        if _metadata(file)["version"] > VERSION:
            raise AmrError(f"{path} was written by a newer release; upgrade to open it.")
        header = _Header(**_metadata(file))
        arrays = {name: file.get_tensor(name) for name in list(file.keys())}
        if _digest(arrays) != header.digest:
            raise ValueError("wrong digest")
    return header, arrays


def is_taught_sound(path: Path) -> bool:
    try:
        with safe_open(path, "np") as file:
            return _metadata(file)["kind"] == KIND
    except (SafetensorError, KeyError, TypeError, ValueError):
        return False


def _metadata(file: Any) -> dict[str, Any]:
    return json.loads(file.metadata()["amr"])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, RecordingError, KeyError, TypeError, ValueError) as error:
        raise AmrError(f"{path} is damaged; teach the sound again.") from error


def _digest(arrays: dict[str, np.ndarray]) -> str:
    return text_digest([(name, zlib.crc32(arrays[name].tobytes())) for name in sorted(arrays)])


def _opus(example: Example) -> bytes:
    """The excerpt in mono. Its peak is raised to a half, as the codec spends no bits on quiet."""
    end = example.offset + example.excerpt.duration
    samples = Downmix()(read_clip(example.excerpt, example.offset, end, _OPUS_RATE))
    samples = (0.5 * samples / max(np.abs(samples).max(), 1e-6)).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate, frame.pts = _OPUS_RATE, 0
    with av.open(buffer := io.BytesIO(), "w", "ogg") as container:
        stream = container.add_stream("libopus", _OPUS_RATE, layout="mono", bit_rate=_OPUS_BITS)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()
