"""From a stream of samples to a Recording: split into windows, embed, join."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from amr_core.audio.decoding import AudioReader
from amr_core.audio.levels import LevelMeter
from amr_core.core.recording import EVERYTHING, LEVEL_RATE, Recording, Selection
from amr_core.core.spans import Array
from amr_core.encoders.base import Encoder, load_audio_tower, split
from amr_core.runtime.threads import thread_map

Progress = Callable[[float, float], None]  # seconds done, seconds expected (0 when unknown)
# Has the signature of `encode_samples`, and may run it somewhere else.
EncodeSamples = Callable[[Iterable[Array], Encoder, Callable[[float], None] | None], Recording]
GPU_BATCH = 32  # windows, at least


def encode_samples(
    blocks: Iterable[Array],
    encoder: Encoder,
    progress: Callable[[float], None] | None = None,
    preview: Callable[[float, Callable[[], Recording]], None] | None = None,
) -> Recording:
    """Encode mono blocks that are already at the encoder's sample rate.

    `preview` is called with the seconds done, and a function that gives those as a recording.
    """
    framing = encoder.framing
    meter = LevelMeter(framing.sample_rate)
    windows = split(map(meter.feed, blocks), framing)
    size = framing.batch if encoder.device.type == "cpu" else max(GPU_BATCH, 8 * framing.batch)
    batches = iter(lambda: list(islice(windows, size)), [])

    def embed(batch: list[tuple[Array, slice]]) -> Array:
        frames = _embed(np.stack([window for window, _ in batch]), encoder)
        return np.concatenate(
            [window[keep] for window, (_, keep) in zip(frames, batch, strict=True)]
        )

    load_audio_tower(encoder)
    kept: list[Array] = []
    count = 0

    def recording(duration: float, peaks: Array, bands: Array) -> Recording:
        figures = duration, framing.sample_rate, framing.frame_rate
        return Recording(Path(), encoder.identity, *figures, np.concatenate(kept), peaks, bands)

    def so_far() -> Recording:
        peaks, bands = meter.so_far()
        seconds = int(min(count / framing.frame_rate, len(peaks) / LEVEL_RATE))
        return recording(seconds, peaks, bands).excerpt(0, seconds)

    for frames in thread_map(embed, batches, encoder.device):
        kept.append(frames)
        count += len(frames)
        if preview:
            preview(count / framing.frame_rate, so_far)
        if progress:
            progress(count / framing.frame_rate)
    return recording(meter.samples / framing.sample_rate, *meter.finish())


def encode_file(
    path: Path,
    encoder: Encoder,
    progress: Progress | None = None,
    selection: Selection = EVERYTHING,
    encode: EncodeSamples = encode_samples,
) -> Recording:
    reader = AudioReader(path, encoder.framing.sample_rate, selection)
    report = (lambda done: progress(done, reader.stated_duration)) if progress else None
    return _with_file_facts(encode(reader, encoder, report), reader)


def confirmed(old: Recording, sample_rate: int, progress: Progress | None) -> Recording | None:
    """A recording made by an earlier decoder, if its file still decodes to the same waveform."""
    reader, meter = AudioReader(old.path, sample_rate), LevelMeter(sample_rate)
    for block in reader:
        meter.feed(block)
        if progress:
            progress(meter.samples / sample_rate, old.duration)
    peaks, _ = meter.finish()
    same = peaks.shape == old.peaks.shape and np.allclose(peaks, old.peaks, rtol=1e-3, atol=1e-5)
    return _with_file_facts(old, reader) if same else None


def _with_file_facts(recording: Recording, reader: AudioReader) -> Recording:
    return replace(
        recording,
        path=reader.file.path,
        sample_rate=reader.source_rate,
        damaged=reader.damaged,
        selection=reader.file.selection,
        tracks=reader.file.tracks,
        seek_points=reader.seek_points,
    )


@torch.inference_mode()
def _embed(windows: Array, encoder: Encoder) -> Array:
    """[batch, samples] to float16 [batch, frames, width], in halves if the GPU runs out."""
    try:
        return (
            encoder.embed_audio(torch.from_numpy(windows).to(encoder.device)).half().cpu().numpy()
        )
    except torch.OutOfMemoryError:
        if len(windows) == 1:
            raise
    return np.concatenate([_embed(half, encoder) for half in np.array_split(windows, 2)])
