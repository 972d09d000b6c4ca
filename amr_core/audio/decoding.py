"""Streamed decoding of audio and video files to mono, on the player's clock."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain, groupby, zip_longest
from pathlib import Path

import av
import numpy as np

from amr_core.audio.containers import describe_track, open_part, require_file
from amr_core.audio.downmix import Downmix
from amr_core.audio.joins import MOST_PARTS, file_parts
from amr_core.audio.tracks import SeekPoint, TrackDecoder
from amr_core.core.errors import RecordingError
from amr_core.core.recording import EVERYTHING, Selection, Track
from amr_core.core.spans import Array
from amr_core.runtime.settings import settings

_BLOCKS_A_SECOND = 2  # the downmix decides on polarity for each block
_SMALL_FILE = 2**24  # bytes
_MOST_CHANNELS = _MOST_TRACKS = 64  # FFmpeg's resampler takes no more channels
_LOWEST_RATE, _HIGHEST_RATE = 100, 4_000_000  # Hz


class AudioFile:
    """The selected tracks of a file. `seek_points` come from an earlier pass over it."""

    def __init__(
        self, path: Path, selection: Selection = EVERYTHING, seek_points: Array | None = None
    ) -> None:
        require_file(path)
        self.path, self.selection = path, selection
        self.tracks: tuple[Track, ...] = ()  # of the first part, once it has been opened
        self.unreadable_part = False
        self._points = seek_points if seek_points is not None and len(seek_points) else None
        self._starts = None if self._points is None else np.unique(self._points[:, 0]).tolist()

    def parts(self, start: float = 0) -> Generator[list[TrackDecoder], None, None]:
        """For each part from the one that holds `start`, a decoder for each selected track."""
        first_byte, offset, error = 0, 0.0, None
        if self._points is not None:
            begun = self._points[(self._points[:, 3] < 0) & (self._points[:, 2] <= start)]
            first_byte, _, offset = begun[-1, :3].tolist()
        with self.path.open("rb") as file:
            parts = file_parts(file, self._starts and [int(byte) for byte in self._starts])
            if len(parts) > MOST_PARTS:
                raise RecordingError(f"{self.path.name} is made of over {MOST_PARTS:,} files.")
            self._starts = [part.start for part in parts]
            for part in (part for part in parts if part.start >= first_byte):
                try:
                    with open_part(self.path, part) as container:
                        tracks = tuple(map(describe_track, container.streams.audio))
                except RecordingError as failure:
                    self.unreadable_part, error = True, failure
                    continue
                with ExitStack() as stack:
                    decoders = [
                        stack.enter_context(closing(TrackDecoder(self.path, part, track, offset)))
                        for track in self._selected(tracks, is_first=not (offset or self.tracks))
                    ]
                    if decoders:
                        yield decoders
                        offset = max(decoder.clock.seconds for decoder in decoders)
        if not self.tracks:
            raise error or RecordingError(f"{self.path.name} holds no audio that can be decoded.")

    def frames(self, decoder: TrackDecoder, start: float = 0) -> Iterator[av.AudioFrame]:
        if self._points is None:
            return decoder.frames(start)
        part, track, seconds = self._points[:, :3].T
        earlier = (part == decoder.part.start) & (track == decoder.track) & (seconds <= start)
        return decoder.frames(
            start, [SeekPoint(*row) for row in self._points[earlier][-2:].tolist()]
        )

    def samples(
        self,
        frames: Iterable[av.AudioFrame],
        sample_format: str,
        rate: int,
        layout: av.AudioLayout | None = None,
    ) -> Iterator[np.ndarray]:
        """Blocks [samples, channels] of the selected channels."""
        channel = self.selection.channel
        # Joined files may change their rate or channels midway; a resampler cannot.
        for (_, _, channels, source_rate), run in groupby(frames, _frame_format):
            self._check_format(channels, source_rate)
            size = rate // _BLOCKS_A_SECOND
            resampler = av.AudioResampler(sample_format, None if channel else layout, rate, size)
            for frame in chain(run, [None]):
                if frame is not None:
                    frame.pts = None  # the frames have no gaps left
                for converted in resampler.resample(frame):
                    block = converted.to_ndarray().reshape(-1, converted.layout.nb_channels)
                    yield block[:, [min(channel, channels) - 1]] if channel else block

    def mono(
        self, decoders: Sequence[TrackDecoder], rate: int, start: float = 0
    ) -> Iterator[Array]:
        """One part's tracks added together, each as the mean of its channels."""

        def track(decoder: TrackDecoder) -> Iterator[Array]:
            # FFmpeg's own downmix drops some channels and refuses odd layouts.
            downmix = Downmix()
            for block in self.samples(self.frames(decoder, start), "flt", rate):
                finite = np.nan_to_num(block, posinf=0, neginf=0).clip(-1e5, 1e5)
                yield downmix(finite) / block.shape[1]

        if len(decoders) == 1:
            yield from track(decoders[0])
            return
        downmix, size = Downmix(), rate // _BLOCKS_A_SECOND
        tracks = [_in_blocks_of(size, track(decoder)) for decoder in decoders]
        for blocks in zip_longest(*tracks, fillvalue=np.zeros(0, np.float32)):
            length = max(map(len, blocks))
            yield downmix(np.stack([np.pad(b, (0, length - len(b))) for b in blocks], axis=1))

    def _selected(self, tracks: tuple[Track, ...], is_first: bool) -> list[int]:
        """Indices of tracks. A later part that lacks the chosen track gives what it has."""
        name, number, channel = self.path.name, self.selection.track, self.selection.channel
        self.tracks = self.tracks or tracks
        if len(tracks) > _MOST_TRACKS and not number:
            raise RecordingError(f"{name} has more than {_MOST_TRACKS} tracks; choose one.")
        decodable = [index for index, track in enumerate(tracks) if track.decodable]
        chosen = [index for index in decodable if number in (None, index + 1)]
        # A track that starts late may not have stated its channels yet.
        wide = [index for index in chosen if not 0 < tracks[index].channels < (channel or 0)]
        if is_first and not wide:
            if not tracks:
                raise RecordingError(f"{name} has no audio track.")
            if number and number > len(tracks):
                raise RecordingError(f"{name} has no track {number}; it has {len(tracks)}.")
            if not chosen:
                raise RecordingError(f"{name} holds no audio that can be decoded.")
            most = max(tracks[index].channels for index in chosen)
            raise RecordingError(f"{name} has no channel {channel}; it has {most}.")
        for index in wide:
            self._check_format(tracks[index].channels, tracks[index].sample_rate or _LOWEST_RATE)
        return wide or chosen or decodable

    def _check_format(self, channels: int, rate: int) -> None:
        if channels > _MOST_CHANNELS:
            message = f"has {channels} channels; at most {_MOST_CHANNELS} can be read"
            raise RecordingError(f"{self.path.name} {message}.")
        if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:
            message = f"states a sample rate of {rate:,} Hz, which no recording has"
            raise RecordingError(f"{self.path.name} {message}.")


class AudioReader:
    """Iterates over a file as mono float32 blocks at `sample_rate`, in bounded memory.

    `damaged`, `source_rate` and `seek_points` are known once the blocks are exhausted.
    """

    def __init__(self, path: Path, sample_rate: int, selection: Selection = EVERYTHING) -> None:
        self.file = AudioFile(path, selection)
        self.sample_rate = sample_rate
        self.damaged, self.source_rate, self.seek_points = False, 0, np.zeros((0, 6))
        self.stated_duration = 0.0
        self._limit = settings().longest_recording
        is_small = path.stat().st_size < _SMALL_FILE
        for decoders in self.file.parts():
            self.stated_duration += max(d.stated_end - d.offset for d in decoders)
            self._check_length(self.stated_duration)
            # A tiny file can hold days of silence under a false header. Its packets tell.
            for decoder in decoders if is_small else ():
                for seconds in decoder.packet_ends():
                    self._check_length(seconds)

    def __iter__(self) -> Iterator[Array]:
        samples, points = 0, []
        for decoders in self.file.parts():
            for block in self.file.mono(decoders, self.sample_rate):
                samples += len(block)
                self._check_length(samples / self.sample_rate)
                yield block
            self.damaged |= any(decoder.damaged for decoder in decoders)
            self.source_rate = max(self.source_rate, *(d.codec.sample_rate for d in decoders))
            points += [point for decoder in decoders for point in decoder.points]
        if samples == 0:
            raise RecordingError(f"{self.file.path.name} holds no audio that can be decoded.")
        self.damaged |= self.file.unreadable_part
        self.seek_points = np.array(points)

    def _check_length(self, seconds: float) -> None:
        if seconds > self._limit:
            raise RecordingError(
                f"{self.file.path.name} is longer than the limit of {self._limit / 3600:g} hours."
            )


def read_audio(path: Path, sample_rate: int) -> Array:
    """A whole short file at once."""
    return np.concatenate(list(AudioReader(path, sample_rate)))


def check_recording(path: Path, selection: Selection = EVERYTHING) -> None:
    """Refuse a file that has no such audio, without decoding it."""
    next(AudioFile(path, selection).parts())


def _frame_format(frame: av.AudioFrame) -> tuple[str, str, int, int]:
    layout = frame.layout
    return frame.format.name, layout.name, layout.nb_channels, frame.sample_rate


def _in_blocks_of(size: int, blocks: Iterable[Array]) -> Iterator[Array]:
    pending = np.zeros(0, np.float32)
    for block in blocks:
        pending = np.concatenate([pending, block])
        while len(pending) >= size:
            yield pending[:size]
            pending = pending[size:]
    if len(pending):
        yield pending
