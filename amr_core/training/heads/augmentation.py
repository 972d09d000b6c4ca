"""Changes to a head's input that keep its labels true."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from pydantic import BaseModel, PositiveFloat
from scipy import ndimage

from amr_core.core.curves import resample, rolling_mean
from amr_core.core.recording import GRID_RATE, Recording
from amr_core.core.spans import Array, runs
from amr_core.evidence.acoustics import Acoustics, acoustics_of
from amr_core.evidence.relevance import HIGHEST, LOWEST, Evidence

FLAM_RATE = 3.2
OTHER_FRAME_RATES = (FLAM_RATE, FLAM_RATE, FLAM_RATE, 1.0)  # the last is the CLAPs'


class MomentMix(BaseModel, extra="forbid"):
    epsilon_cut: PositiveFloat = 16  # seconds of a moment for each piece that it is cut into
    probability: float = 0.7


def as_another_encoder(
    evidence: Evidence, recording: Recording, stray: Array, strength: float, rng: Generator
) -> Evidence:
    """Curves that are coarser, sharper or flatter, higher or lower, and less sure.

    `stray` [steps] is the curve of some other text, which a weaker encoder confuses with these.
    """
    logits, acoustics = evidence.logits, evidence.acoustics
    texts, steps = logits.shape
    rows = np.unique(evidence.query.texts, return_inverse=True)[1]  # equal texts stay equal

    def each(values: Array) -> Array:
        return values[rows].astype(np.float32)

    if rng.random() < 0.5 * strength:
        confusion = each(rng.uniform(0, 0.45, (texts, 1)))
        logits = (1 - confusion) * logits + confusion * (
            stray - stray.mean() + logits.mean(1, keepdims=True)
        )
        seconds = rng.choice([0.3, 1, 3])
        noise = rolling_mean(each(rng.standard_normal((texts, steps))), seconds)
        logits = logits + float(rng.uniform(0, 0.8) * (seconds * GRID_RATE) ** 0.5) * noise
    if rng.random() < 0.4 * strength:
        rate = float(rng.choice(OTHER_FRAME_RATES))
        frames = resample(logits, GRID_RATE, int(np.ceil(steps * rate / GRID_RATE)), rate)
        if rate == FLAM_RATE and rng.random() < 0.8:
            frames = ndimage.median_filter(frames, (1, 3), mode="nearest")
        logits, acoustics = resample(frames, rate, steps), _coarse_acoustics(recording, rate)
    if (
        rng.random() < 0.7 * strength
    ):  # the neutral point moves little: it tells present from absent
        scale = float(np.exp(rng.normal(-0.1, 0.35)))
        logits = logits * scale + rng.normal(0, 0.5) + each(rng.normal(0, 0.5, (texts, 1)))
    if rng.random() < 0.35 * strength:  # FLAM's score saturates, and is then quite flat
        ceiling = each(rng.uniform(2.5, 7, (texts, 1)))
        logits = np.maximum(ceiling - np.logaddexp(0, ceiling - logits), rng.uniform(-12, -5))
    return Evidence(evidence.query, logits.clip(LOWEST, HIGHEST).astype(np.float32), acoustics)


@lru_cache(maxsize=2**14)
def _coarse_acoustics(recording: Recording, rate: float) -> Acoustics:
    count = int(np.ceil(recording.duration * rate))
    frames = resample(recording.frames.T, recording.frame_rate, count, rate).T
    return acoustics_of(replace(recording, frames=frames, frame_rate=rate))


def foreground_mix(audio: Array, spans: Array, piece: float, rng: Generator) -> tuple[Array, Array]:
    """Cut moments of two `piece`s or more apart, and deal them out among the shuffled background.

    Spans and `piece` are in steps. Each piece becomes a true span; the length is unchanged.
    """
    inside = coverage(spans, len(audio)) >= 0.5
    moments = [
        part
        for first, stop in runs(inside)
        for part in _cut(np.arange(first, stop), int((stop - first) // piece), rng)
    ]
    background = np.flatnonzero(~inside)
    if len(moments) <= len(runs(inside)) or len(background) <= len(moments):
        return audio, spans
    gaps = _cut(background, len(moments) + 1, rng)
    order = [np.zeros(0, int)] * (2 * len(moments) + 1)
    order[::2] = [gaps[i] for i in rng.permutation(len(gaps))]
    order[1::2] = [moments[i] for i in rng.permutation(len(moments))]
    ends = np.cumsum([len(part) for part in order])
    return audio[np.concatenate(order)], ends[:-1].reshape(-1, 2).astype(float)


def background_mix(audio: Array, spans: Array, donor: Array, rng: Generator) -> Array:
    """Keep the moments in place, and fill the rest with crops of `donor`."""
    audio = audio.copy()
    for first, stop in runs(coverage(spans, len(audio)) == 0) if len(donor) else ():
        crop = rng.integers(len(donor)) + np.arange(stop - first)
        audio[first:stop] = donor.take(crop, axis=0, mode="wrap")
    return audio


def mask_frames(audio: Array, share: float, rng: Generator) -> Array:
    return audio * (rng.random((len(audio), 1)) >= share)


def coverage(spans: Array, steps: int) -> Array:
    """The share of each step that lies in any span, [steps]; so every true window is salient."""
    cells = np.arange(steps)
    shares = np.minimum(spans[:, 1:], cells + 1) - np.maximum(spans[:, :1], cells)
    return shares.clip(min=0).sum(0).clip(max=1)


def _cut(steps: np.ndarray, pieces: int, rng: Generator) -> list[np.ndarray]:
    cuts = 1 + rng.permutation(len(steps) - 1)[: max(0, pieces - 1)]
    return np.split(steps, np.sort(cuts))
