"""Audio and video files for tests, written with PyAV."""

from fractions import Fraction

import av
import numpy as np

from amr_core.audio.decoding import AudioReader
from amr_core.core.recording import EVERYTHING, Recording

_OPTIONS = {
    # AAC's substituted noise is drawn anew by each decoder, so no two runs would be equal.
    "aac": {"aac_pns": "0", "aac_coder": "fast"},
    "libopus": {"compression_level": "0"},
    "mp3": {"compression_level": "9"},
    "vorbis": {"strict": "experimental"},
}


def encode(path, codec, *tracks, rate=48000, picture=None, late=0, lost=(0, 0), **options):
    """Each track is [samples] or [samples, 2]. The last starts `late` and lacks the span `lost`.

    `picture` is a video codec, and `options` are the container's.
    """
    with av.open(str(path), "w", options=options) as container:
        packets = []
        video = picture and container.add_stream(picture, 25, width=32, height=32)
        streams = []
        for samples in tracks:
            layout = "stereo" if samples.ndim == 2 or codec == "vorbis" else "mono"
            streams.append(container.add_stream(codec, rate, _OPTIONS.get(codec), layout=layout))
            streams[-1].codec_context.bit_rate = 96000 if rate > 16000 else 32000
        container.start_encoding()
        for samples, stream in zip(tracks, streams, strict=True):
            packed = np.ascontiguousarray(samples, np.float32).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(packed, "flt", ("mono", "stereo")[samples.ndim - 1])
            frame.sample_rate, frame.time_base = rate, Fraction(1, rate)
            is_last = stream is streams[-1]
            start = round(late * rate) * is_last
            queue = av.AudioFifo()
            queue.write(frame)
            encoded = []
            while piece := queue.read(rate // 10, partial=True):
                piece.pts, start = start, start + piece.samples
                encoded += stream.encode(piece)
            for packet in encoded + stream.encode():
                if not (is_last and lost[0] < _seconds(packet) < lost[1]):
                    packets.append(packet)
        if video:
            image = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
            for image.pts in range(25 * round(late + max(map(len, tracks), default=rate) / rate)):
                packets += video.encode(image)
            packets += video.encode()
        container.mux(sorted(packets, key=_seconds))
    return path


def _seconds(packet):
    return (packet.dts or 0) * float(packet.time_base)


def join(path, *parts):
    path.write_bytes(b"".join(p if isinstance(p, bytes) else p.read_bytes() for p in parts))
    return path


def decoded(path, rate=16000, selection=EVERYTHING):
    """The samples that a search reads, and a recording without features."""
    reader, none = AudioReader(path, rate, selection), np.zeros(0)
    samples = np.concatenate(list(reader))
    facts = reader.damaged, selection, reader.file.tracks, reader.seek_points
    return samples, Recording(
        path, "", len(samples) / rate, reader.source_rate, 1, *[none] * 3, *facts
    )


def loud_spans(samples, rate=16000):
    """Start and end of each tone, to 20 ms."""
    step = rate // 50
    level = np.abs(samples[: len(samples) // step * step]).reshape(-1, step).max(1)
    edges = np.flatnonzero(np.diff(np.r_[0, level > 0.3 * np.quantile(level, 0.98), 0]))
    return edges.reshape(-1, 2) / 50
