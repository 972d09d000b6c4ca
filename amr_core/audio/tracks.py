"""Decode one track on the player's clock, from its start or from a seek point."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer
from av.stream import Discard

from amr_core.audio.containers import format_name, open_part
from amr_core.audio.parts import Part

# In the other formats a timestamp is only FFmpeg's own count or estimate.
_TIMESTAMPED = {"asf", "avi", "flac", "flv", "matroska", "mov", "mpeg", "mpegts", "mxf", "nut"}
_TIMESTAMPED |= {"dhav", "ogg", "wtv"}
# In the other formats FFmpeg may estimate the length from the bit rate.
_EXACT_LENGTH = {"aiff", "caf", "flac", "matroska", "mov", "w64", "wav", "wv"}
_JITTER = 0.05  # seconds by which timestamps may differ from the count of samples
_ASF_JITTER = 0.15  # WMA's timestamps include the codec's delay
_LONGEST_OVERLAP = 0.5  # seconds; a larger step back means that the timestamps have restarted
_LONGEST_PACKET = 600  # seconds
_POINT_SPACING = 2.0  # seconds, which is enough for any decoder to settle after a seek
_SILENCE_SAMPLES = 2**16  # in one frame
_ID3_HEADER = re.compile(rb"ID3[\x02-\x04]\x00.([\x00-\x7f]{4})", re.DOTALL)
_AFTER_TAG = 2**13  # bytes in which the MP3 parser finds the next frame
_CLUSTER_ID = b"\x1f\x43\xb6\x75"

Decoded = tuple[av.Packet, list[av.AudioFrame]]


class SeekPoint(NamedTuple):
    """A packet whose place on the clock is known. A row of `Recording.seek_points`."""

    part: float  # the part's first byte in the file
    track: float  # from 0
    seconds: float
    byte: float  # in the part; -1 stands for the part's start
    pts: float
    lag: float  # of the packet's timestamp behind `seconds`


class PlayerClock:
    """Counts samples, and follows the timestamps once they depart from that count."""

    def __init__(self, container: InputContainer, offset: float) -> None:
        kind = format_name(container)
        self.seconds = offset
        self.shift = offset - (container.start_time or 0) / av.time_base
        self.timestamped = kind in _TIMESTAMPED
        self.jitter = _ASF_JITTER if kind == "asf" else _JITTER
        # Broadcasts restart their timestamps at any value, which FFmpeg takes for a long file.
        stated = (container.duration or 0) / av.time_base
        self._longest_gap = 600 if kind.startswith("mpeg") else max(stated, 3600)

    def gap_before(self, timestamp: float | None) -> float:
        """Seconds of sound that are missing before a frame. Negative if it overlaps the last."""
        if timestamp is None or not self.timestamped:
            return 0
        gap = timestamp + self.shift - self.seconds
        if not -_LONGEST_OVERLAP < gap < self._longest_gap:
            self.shift -= gap
            return 0
        return gap if abs(gap) > self.jitter else 0


class TrackDecoder:
    """One track of one part, which begins at `offset` seconds. Use it once, then close it."""

    def __init__(self, path: Path, part: Part, track: int, offset: float) -> None:
        self.path, self.part, self.track, self.offset = path, part, track, offset
        self._open()
        self.clock = PlayerClock(self.container, offset)
        self.points = [SeekPoint(part.start, track, offset, -1, 0, 0)]
        self.decoded_any = False
        self._damaged = False

    def close(self) -> None:
        self.container.close()

    @property
    def stated_end(self) -> float:
        """Where the header says that the track ends; `offset` if it does not say."""
        if self.stream.duration:
            start = (self.container.start_time or 0) / av.time_base
            late = (self._seconds(self.stream.start_time) or start) - start
            return self.offset + late + self.stream.duration * self._tick
        # The container's length is that of its longest track, which may be the picture.
        alone = len(self.container.streams) == 1
        return self.offset + alone * (self.container.duration or 0) / av.time_base

    @property
    def damaged(self) -> bool:
        """Known once the frames are exhausted."""
        exact = self._format in _EXACT_LENGTH and not self.part.header
        if self._format == "mp3":  # an estimate would come to the file's size; a header need not
            stated_bytes = (self.stated_end - self.offset) * (self.codec.bit_rate or 0) / 8
            exact = stated_bytes > 1.02 * self.part.size
        # Matroska counts its length from timestamp 0, even if the first one is later.
        end = max(self.clock.seconds, self.offset + self.clock.seconds - self.clock.shift)
        return self._damaged or (exact and self.stated_end - end > 1)

    def packet_ends(self) -> Iterator[float]:
        """The clock after each packet, found without decoding."""
        for packet in self._packets():
            self.clock.seconds += self.clock.gap_before(self._seconds(packet.pts))
            self.clock.seconds += self._duration(packet)
            yield self.clock.seconds

    def frames(self, start: float = 0, points: Sequence[SeekPoint] = ()) -> Iterator[av.AudioFrame]:
        """Gapless frames from `start` on. `points` are those of an earlier pass over this track."""
        earlier = [point for point in points if point.seconds <= start and point.byte >= 0]
        decoded = self._resume(*earlier[-2:]) if len(earlier) > 1 else self._decoded()
        for frame, seconds in self._timeline(decoded):
            skip = max(round((start - self.clock.seconds) * frame.sample_rate), 0)
            if seconds is not None:
                yield from _silence(frame, round(seconds * frame.sample_rate) - skip)
            elif skip < frame.samples:
                yield _trimmed(frame, skip) if skip else frame

    def _timeline(self, decoded: Iterator[Decoded]) -> Iterator[tuple[av.AudioFrame, float | None]]:
        """Each frame with None, after the seconds of any silence before it. Advances the clock."""
        clock, lost, previous_byte = self.clock, 0.0, None
        for packet, frames in decoded:
            if frames and not lost and packet.pos != previous_byte:
                self._mark(packet, frames[0])
            previous_byte = packet.pos
            if packet.is_corrupt and not frames:
                lost += self._duration(packet)
            for frame in frames:
                if not self.decoded_any and lost < clock.jitter:
                    lost = 0  # a captured stream begins inside a frame
                self.decoded_any = True
                clock.seconds += lost
                gap = clock.gap_before(self._seconds(frame.pts))
                clock.seconds -= lost
                if (silence := round((lost + gap) * frame.sample_rate) / frame.sample_rate) > 0:
                    yield frame, silence
                    clock.seconds += silence
                lost = 0
                if silence >= 0:
                    yield frame, None
                    clock.seconds += frame.samples / frame.sample_rate

    def _mark(self, packet: av.Packet, frame: av.AudioFrame) -> None:
        clock = self.clock
        if clock.seconds < self.points[-1].seconds + _POINT_SPACING:
            return
        if packet.pos is not None and packet.pts is not None and frame.pts is not None:
            lag = frame.pts * self._tick + clock.shift - clock.seconds
            place = clock.seconds, packet.pos, packet.pts, lag
            self.points.append(SeekPoint(self.part.start, self.track, *place))

    def _open(self) -> None:
        self.container = open_part(self.path, self.part)
        self.stream = self.container.streams.audio[self.track]
        self.codec = self.stream.codec_context
        self._format = format_name(self.container)
        self._tick = float(self.stream.time_base or 0)
        for stream in self.container.streams:
            if stream.index != self.stream.index:
                stream.discard = Discard.all  # most formats then skip its bytes

    def _seconds(self, ticks: int | None) -> float | None:
        return None if ticks is None else ticks * self._tick

    def _duration(self, packet: av.Packet) -> float:
        """An Ogg file's last packet may state a negative duration, wrapped to days."""
        seconds = self._seconds(packet.duration) or 0
        return seconds if 0 < seconds < _LONGEST_PACKET else 0

    def _packets(self) -> Iterator[av.Packet]:
        try:
            yield from self.container.demux(self.stream)
        except (av.FFmpegError, IndexError):  # the latter for a stream that appeared midway
            self._damaged = True

    def _decoded(self) -> Iterator[Decoded]:
        """Each packet with its frames. One that cannot be decoded has none, and is corrupt."""
        tag_start = tag_end = -1
        for packet in self._packets():
            byte = packet.pos or 0
            if self._format == "mp3" and (length := _tag_length(bytes(packet))):
                tag_start, tag_end = byte, byte + length
            if tag_start < byte < tag_end:
                continue  # cover art between joined MP3s, which the parser took for a frame
            self._damaged |= packet.is_corrupt
            try:
                frames = self.stream.decode(packet)
            except av.FFmpegError:
                if self._format == "amr" and packet.size <= 6:
                    frames = self._comfort_noise(packet)
                else:
                    frames, packet.is_corrupt = [], True
                    self._damaged |= not 0 <= tag_start <= byte < tag_end + _AFTER_TAG
            yield packet, frames

    def _comfort_noise(self, packet: av.Packet) -> list[av.AudioFrame]:
        """Silence for a pause in AMR, which FFmpeg 8 cannot decode."""
        like = av.AudioFrame("fltp", "mono")
        like.sample_rate = self.codec.sample_rate
        (frame,) = _silence(like, self.codec.sample_rate // 50)
        frame.pts = packet.pts
        return [frame]

    def _resume(self, run_up: SeekPoint, point: SeekPoint) -> Iterator[Decoded]:
        """Decode from `run_up` and continue from `point`; from the start if no seek gets there."""
        for seek in (self._seek_by_byte, self._seek_by_timestamp):
            try:
                decoded = seek(run_up, point)
                packet, frames = next(decoded)
            except (av.FFmpegError, StopIteration):
                frames = []
            if frames and frames[0].pts is not None:
                self.clock.seconds, self.decoded_any = point.seconds, True
                self.clock.shift = point.seconds + point.lag - frames[0].pts * self._tick
                return chain([(packet, frames)], decoded)
            self.close()
            self._open()
        return self._decoded()

    def _seek_by_byte(self, run_up: SeekPoint, point: SeekPoint) -> Iterator[Decoded]:
        """This needs no index in the file, but not every format follows it."""
        byte = int(run_up.byte)
        if self._format == "matroska":  # its reader must be between clusters, and be sent to one
            self.container.seek(0)
            byte = _cluster_before(self.part, byte)
        self.container.seek(byte, unsupported_byte_offset=True)
        return self._from(point, byte, math.inf)

    def _seek_by_timestamp(self, run_up: SeekPoint, point: SeekPoint) -> Iterator[Decoded]:
        self.container.seek(int(run_up.pts), stream=self.stream)
        return self._from(point, 0, point.pts)

    def _from(self, point: SeekPoint, first_byte: int, last_pts: float) -> Iterator[Decoded]:
        """The packets from `point` on; none if the seek has landed outside the bounds."""
        decoded, settled = self._decoded(), False
        for packet, frames in decoded:
            if packet.pos == point.byte and settled:
                yield from chain([(packet, frames)], decoded)
            if packet.pos is not None and not first_byte <= packet.pos < point.byte:
                return
            if (packet.pts or 0) > last_pts:
                return
            settled |= bool(frames)


def _tag_length(data: bytes) -> int:
    """The bytes of tags that an MP3's packet begins with; 0 if it begins with sound."""
    if match := _ID3_HEADER.search(data):
        size = sum(byte << shift for byte, shift in zip(match[1], (21, 14, 7, 0), strict=True))
        return match.end() + size
    return int(data.startswith((b"TAG", b"APETAGEX")))


def _cluster_before(part: Part, byte: int) -> int:
    for end in range(byte, 0, -(2**20)):
        first = max(end - 2**20, 0)
        if (found := part.read(first, end + 3 - first).rfind(_CLUSTER_ID)) >= 0:
            return first + found
    return 0


def _silence(like: av.AudioFrame, samples: int) -> Iterator[av.AudioFrame]:
    zero = b"\x80" if like.format.name.startswith("u8") else b"\0"
    for done in range(0, samples, _SILENCE_SAMPLES):
        frame = av.AudioFrame(like.format.name, like.layout, min(samples - done, _SILENCE_SAMPLES))
        frame.sample_rate = like.sample_rate
        for plane in frame.planes:
            plane.update(zero * plane.buffer_size)
        yield frame


def _trimmed(frame: av.AudioFrame, skip: int) -> av.AudioFrame:
    queue, frame.pts = av.AudioFifo(), None
    queue.write(frame)
    queue.read(skip)
    rest = queue.read()
    assert rest
    return rest
