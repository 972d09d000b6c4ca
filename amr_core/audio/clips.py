"""Cut a stretch out of a recording, at the recording's own rate, channels and bit depth."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, groupby, islice
from pathlib import Path

import av
import numpy as np
import soundfile
from av.audio.stream import AudioStream
from av.container import InputContainer

from amr_core.audio.decoding import Decoder, frame_format, open_audio, stated_duration
from amr_core.core.errors import AmrError
from amr_core.core.results import Result
from amr_core.runtime.files import replacing

_RUN_UP = 1.0  # seconds decoded before the clip, for the decoder to settle after a seek
_PADDING = 0.1  # seconds that an encoder may add to a stream's stated length
_PROBE = 8  # frames that show how a stream's timestamps relate to its samples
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


def write_clips(results: Sequence[Result], folder: Path) -> list[Path]:
    """A WAV file for each moment, named by its rank, recording and start. Returns them by rank."""
    found = [(moment, result.recording) for result in results for moment in result.moments]
    paths = []
    for rank, (moment, recording) in enumerate(sorted(found, key=lambda pair: -pair[0].score), 1):
        stem = re.sub(r"[^\w.-]+", "_", Path(moment.file).stem)[:50]
        paths.append(folder / f"{rank:03}_{stem}_{moment.start:.1f}s.wav")
        write_clip(recording.path, moment.start, moment.end, paths[-1], recording.duration)
    return paths


def write_clip(
    source: Path, start: float, end: float, destination: Path, duration: float | None = None
) -> None:
    """Write `start` to `end`, in seconds from the first decoded sample, whole or not at all.

    The suffix of `destination` picks the container; .wav holds any source. A clip that runs past
    the end of the recording stops there. Pass the recording's decoded `duration` if it is known:
    it reveals gaps and lost stretches, after which a file's timestamps are not our times.
    """
    if not 0 <= start < end < math.inf:
        raise AmrError(f"A clip must start at 0 s or later and then end, not {start:g}-{end:g} s.")
    with ExitStack() as files:
        container, stream = files.enter_context(open_audio(source))
        head = list(islice(Decoder(container, stream).frames(), _PROBE))
        if not head:
            raise AmrError(f"{source.name} holds no audio that can be decoded.")
        rate, layout = head[0].sample_rate, head[0].layout
        carrier, subtype = _DEPTHS[head[0].format.packed.name]
        if subtype == "PCM_24" and "32" in stream.codec_context.name:  # both decode to 32 bits
            subtype = "PCM_32"
        first = round(start * rate)
        count = max(round(end * rate) - first, 1)

        gapless = duration is None or _timestamps_span(container, stream, duration)
        sought = _seek(container, stream, head, first) if gapless else None
        position, frames = sought or (0, Decoder(*files.enter_context(open_audio(source))).frames())
        blocks = _stretch(_samples(frames, carrier, layout, rate), first - position, count)
        if (opening := next(blocks, None)) is None:
            raise AmrError(f"{source.name} ends before {start:g} s.")

        kind = destination.suffix[1:].upper()
        if not soundfile.check_format(kind, subtype):
            raise AmrError(
                f"{destination.name} cannot keep the quality of {source.name}; use .wav."
            )
        if kind == "WAV" and count * opening[0].nbytes > _LARGEST_WAV:
            kind = "RF64"
        try:
            with (
                replacing(destination) as scratch,
                soundfile.SoundFile(
                    scratch, "w", rate, layout.nb_channels, subtype, format=kind
                ) as clip,
            ):
                for block in chain([opening], blocks):
                    clip.write(block)
        except soundfile.LibsndfileError as error:
            raise AmrError(f"{destination} could not be written: {error.error_string}") from error


def _timestamps_span(container: InputContainer, stream: AudioStream, duration: float) -> bool:
    if container.format.name in ("mp3", "aac"):  # these store none, and FFmpeg counts as we do
        return True
    return abs(stated_duration(container, stream) - duration) < _PADDING


def _seek(
    container: InputContainer, stream: AudioStream, head: list[av.AudioFrame], target: int
) -> tuple[int, Iterator[av.AudioFrame]] | None:
    """Frames from a little before sample `target`, and the index of their first sample.

    None where the timestamps cannot give that index exactly, so that samples must be counted.
    """
    rate = head[0].sample_rate
    anchor, anchor_position = head[-1], sum(frame.samples for frame in head[:-1])
    probe_length = _PROBE * max(frame.samples for frame in head)
    ahead = (target - anchor_position - probe_length) / rate - _RUN_UP
    if ahead <= 0 or anchor.pts is None or not stream.time_base:
        return None
    try:
        container.seek(anchor.pts + int(ahead / stream.time_base), stream=stream)
    except av.FFmpegError:
        return None
    frames = Decoder(container, stream).frames()
    probe = list(islice(frames, _PROBE))
    if not probe or (landing := probe[-1]).pts is None or landing.sample_rate != rate:
        return None

    # Frames start on a grid of their sizes. That mends Matroska's timestamps, which are rounded
    # to milliseconds, and exposes most that have drifted or jumped. Plain samples have no frames.
    tick = float(stream.time_base * rate)  # in samples
    distance = (landing.pts - anchor.pts) * tick
    grid = math.gcd(*(frame.samples for frame in head[1:] + probe[1:]))
    if tick == 1 and "pcm" in stream.codec_context.name:
        grid = 1
    snapped = round(distance / grid) * grid
    if (tick > 1 and grid <= 2 * tick) or abs(snapped - distance) > max(tick, 1):
        return None
    position = anchor_position + snapped
    return (position, chain([landing], frames)) if 0 <= position <= target else None


def _samples(
    frames: Iterable[av.AudioFrame], carrier: str, layout: av.AudioLayout, rate: int
) -> Iterator[np.ndarray]:
    """Blocks [samples, channels]. Only a file that changes its rate midway is resampled."""
    for _, run in groupby(frames, frame_format):
        converter = av.AudioResampler(carrier, layout, rate)
        for frame in chain(run, [None]):
            for block in converter.resample(frame):
                yield block.to_ndarray().reshape(-1, layout.nb_channels)


def _stretch(blocks: Iterable[np.ndarray], skip: int, count: int) -> Iterator[np.ndarray]:
    for block in blocks:
        kept = block[skip : skip + count]
        skip, count = max(skip - len(block), 0), count - len(kept)
        if len(kept):
            yield kept
        if count == 0:
            return
