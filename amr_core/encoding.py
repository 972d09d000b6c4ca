"""From a stream of samples to a Recording: split into windows, embed, join."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from amr_core.audio import AudioReader
from amr_core.encoders.base import Encoder, Framing, load_audio_tower
from amr_core.levels import LevelMeter
from amr_core.recording import Recording
from amr_core.spans import Array
from amr_core.threads import side_by_side

Progress = Callable[[float, float], None]  # seconds done, seconds expected (0 when unknown)
GPU_BATCH = 32  # windows, at least


def split(blocks: Iterable[Array], framing: Framing) -> Iterator[tuple[Array, slice]]:
    """Each window, zero-padded at the end, with the frames to keep of it."""
    hop = framing.window - 2 * framing.margin * framing.frame_samples
    pending: Array = np.zeros(0, np.float32)
    first_frame = 0
    for block in blocks:
        pending = np.concatenate([pending, block])
        while len(pending) > framing.window:
            yield pending[: framing.window], slice(first_frame, framing.frames - framing.margin)
            pending, first_frame = pending[hop:], framing.margin
    last_frame = -(-len(pending) // framing.frame_samples)
    yield np.pad(pending, (0, framing.window - len(pending))), slice(first_frame, last_frame)


def encode_samples(
    blocks: Iterable[Array], encoder: Encoder, progress: Callable[[float], None] | None = None
) -> Recording:
    """Encode mono blocks that are already at the encoder's sample rate."""
    framing = encoder.framing
    meter = LevelMeter(framing.sample_rate)
    windows = split(map(meter.feed, blocks), framing)
    size = framing.batch if encoder.device.type == "cpu" else max(GPU_BATCH, 8 * framing.batch)
    batches = iter(lambda: list(islice(windows, size)), [])

    def embed(batch: list[tuple[Array, slice]]) -> Array:
        frames = _embed(np.stack([window for window, _ in batch]), encoder)
        return np.concatenate([own[keep] for own, (_, keep) in zip(frames, batch, strict=True)])

    load_audio_tower(encoder)
    kept: list[Array] = []
    count = 0
    for frames in side_by_side(embed, batches, encoder.device):
        kept.append(frames)
        count += len(frames)
        if progress:
            progress(count / framing.frame_rate)
    peaks, bands = meter.finish()
    return Recording(
        path=Path(),
        encoder=encoder.identity,
        duration=meter.samples / framing.sample_rate,
        sample_rate=framing.sample_rate,
        frame_rate=framing.frame_rate,
        frames=np.concatenate(kept),
        peaks=peaks,
        bands=bands,
    )


def encode_file(path: Path, encoder: Encoder, progress: Progress | None = None) -> Recording:
    reader = AudioReader(path, encoder.framing.sample_rate)
    report = (lambda done: progress(done, reader.stated_duration)) if progress else None
    recording = encode_samples(reader, encoder, report)
    return replace(recording, path=path, sample_rate=reader.source_rate, damaged=reader.damaged)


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
