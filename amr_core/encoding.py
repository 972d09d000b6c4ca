"""From a stream of samples to a Recording: split into windows, embed, join."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from amr_core.audio import AudioReader
from amr_core.encoders.base import Encoder, Framing
from amr_core.levels import LevelMeter
from amr_core.recording import Recording
from amr_core.spans import Array

Progress = Callable[[float, float], None]  # seconds done, seconds expected (0 when unknown)
GPU_BATCH_FACTOR = 8
T = TypeVar("T")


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
    size = framing.batch * (1 if encoder.device.type == "cpu" else GPU_BATCH_FACTOR)
    kept: list[Array] = []
    count = 0
    for batch in _one_ahead(iter(lambda: list(islice(windows, size)), [])):
        frames = _embed(np.stack([window for window, _ in batch]), encoder)
        kept.append(np.concatenate([f[keep] for f, (_, keep) in zip(frames, batch, strict=True)]))
        count += len(kept[-1])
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


def _one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Decode the next batch in a thread while this one is embedded."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
