"""Streamed decoding of audio and video files to mono."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer

from amr_core.core.errors import RecordingError
from amr_core.core.spans import Array
from amr_core.runtime.settings import settings

# Containers that hold their own sound. Playlists and scripts (hls, concat, dash, ...) point at
# other files or addresses, and FFmpeg checks this list before it follows anything.
CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dts,dv,eac3,flac,flv,iff,ircam,loas,matroska,mov,mp3,"
    "mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,rm,tak,truehd,tta,voc,w64,wav,wv"
)
# In the other containers FFmpeg may estimate the length from the bit rate.
_STATE_THEIR_LENGTH = {"aiff", "caf", "flac", "matroska", "mov", "w64", "wav", "wv"}
_BLOCK = 2**16  # samples
_SMALL_FILE = 2**24  # bytes
# PyAV 18 refuses tags that are not UTF-8 without this argument; 19 takes them and has dropped it.
_ANY_METADATA: dict = {"metadata_errors": "replace"} if av.__version__ < "19" else {}


def require_file(path: Path) -> None:
    if not path.exists():
        raise RecordingError(f"{path} does not exist.")
    if not path.is_file():
        raise RecordingError(f"{path.name} is not a file.")
    if path.stat().st_size == 0:
        raise RecordingError(f"{path.name} is empty.")


@contextmanager
def open_audio(path: Path) -> Iterator[tuple[InputContainer, AudioStream]]:
    """Open a file's main audio track."""
    require_file(path)
    # FFmpeg gets a bare descriptor: in a name, it would read "concat:" or "%d" as instructions.
    with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as file:
        try:
            container = av.open(
                file,
                mode="r",
                options={"format_whitelist": CONTAINERS, "protocol_whitelist": "none"},
                **_ANY_METADATA,
            )
        except (av.FFmpegError, OSError) as error:
            raise RecordingError(
                f"{path.name} is not an audio or video file that can be read."
            ) from error
        with container:
            stream = container.streams.best("audio")
            if not isinstance(stream, AudioStream) or stream.codec_context is None:
                raise RecordingError(f"{path.name} has no audio track.")
            yield container, stream


class Decoder:
    """A track's frames from the container's position on, as far as they can be read."""

    def __init__(self, container: InputContainer, stream: AudioStream) -> None:
        self.container, self.stream = container, stream
        self.damaged = False

    def packets(self) -> Iterator[av.Packet]:
        try:
            yield from self.container.demux(self.stream)
        except av.FFmpegError:
            self.damaged = True

    def frames(self) -> Iterator[av.AudioFrame]:
        last, lost = None, 0.0
        for packet in self.packets():
            self.damaged |= packet.is_corrupt
            try:
                frames = self.stream.decode(packet)
            except av.FFmpegError:
                self.damaged = True
                lost += _seconds(packet)
                continue
            if lost and last and frames:
                yield _silence_like(last, lost)  # so that later moments keep their times
            lost = 0.0
            for last in frames:
                yield last


class AudioReader:
    """Iterates over a file as mono float32 blocks at `sample_rate`, in bounded memory."""

    def __init__(self, path: Path, sample_rate: int) -> None:
        self.path = path
        self.sample_rate = sample_rate
        self.damaged = False  # known once the blocks are exhausted
        self._limit = settings().longest_recording
        with open_audio(path) as (container, stream):
            self.source_rate = stream.rate
            self.stated_duration = stated_duration(container, stream)
            kind = container.format.name.split(",")[0]
            has_xing_header = kind == "mp3" and bool(stream.start_time)
            self._statement_is_exact = kind in _STATE_THEIR_LENGTH or has_xing_header
            self._check_length(self.stated_duration)
            if path.stat().st_size < _SMALL_FILE:
                # A tiny file can hold days of silence under a false header. Its packets tell.
                seconds = 0.0
                for packet in Decoder(container, stream).packets():
                    seconds += _seconds(packet)
                    self._check_length(seconds)

    def __iter__(self) -> Iterator[Array]:
        samples = 0
        with open_audio(self.path) as (container, stream):
            decoder = Decoder(container, stream)
            # Joined files may change their rate or channels midway; a resampler cannot.
            for _, frames in groupby(decoder.frames(), frame_format):
                for block in _to_mono(frames, self.sample_rate):
                    samples += len(block)
                    self._check_length(samples / self.sample_rate)
                    yield block
        if samples == 0:
            raise RecordingError(f"{self.path.name} holds no audio that can be decoded.")
        missing = self.stated_duration - samples / self.sample_rate
        self.damaged = decoder.damaged or (self._statement_is_exact and missing > 1)

    def _check_length(self, seconds: float) -> None:
        if seconds > self._limit:
            raise RecordingError(
                f"{self.path.name} is longer than the limit of {self._limit / 3600:g} hours."
            )


def read_audio(path: Path, sample_rate: int) -> Array:
    """A whole short file at once."""
    return np.concatenate(list(AudioReader(path, sample_rate)))


def stated_duration(container: InputContainer, stream: AudioStream) -> float:
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    # The container's length is that of its longest track, which may be the picture.
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0.0


def _seconds(packet: av.Packet) -> float:
    return packet.duration * float(packet.time_base) if packet.duration else 0.0


def frame_format(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _silence_like(frame: av.AudioFrame, seconds: float) -> av.AudioFrame:
    samples = max(1, round(min(seconds, 60) * frame.sample_rate))
    silence = av.AudioFrame(frame.format.name, frame.layout, samples)
    silence.sample_rate = frame.sample_rate
    for plane in silence.planes:
        plane.update(bytes(plane.buffer_size))
    return silence


def _to_mono(frames: Iterable[av.AudioFrame], sample_rate: int) -> Iterator[Array]:
    # Channels are averaged here, because FFmpeg's own downmix drops some and refuses odd layouts.
    resampler = av.AudioResampler("flt", rate=sample_rate, frame_size=_BLOCK)
    for frame in chain(frames, [None]):
        if frame is not None:
            frame.pts = None  # times come from counting samples
        for block in resampler.resample(frame):
            channels = block.layout.nb_channels
            samples = np.nan_to_num(block.to_ndarray(), posinf=0, neginf=0).reshape(-1, channels)
            yield np.einsum("sc->s", samples.clip(-1e5, 1e5)) / channels
