"""Evidence that no query changes: loudness, onsets, and where the sound turns into another.

Every channel is a ratio or a difference within its own neighbourhood, so it means the same at any
gain, under any encoder, and in an hour as in a minute.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from amr_core.core.curves import (
    either_side,
    grid_steps,
    resample,
    rolling_max,
    rolling_mean,
    rolling_min,
)
from amr_core.core.recording import GRID_RATE, LEVEL_RATE, Recording
from amr_core.core.spans import Array
from amr_core.evidence.silence import is_digital_silence

NEIGHBOURHOOD = 90.0  # seconds
_BLOCK, _MARGIN = 3600, 100  # seconds; no channel looks further than the margin
_RANGE_DB = 65  # anything further under the neighbourhood's top is codec noise

# High where one sound gives way to another.
EDGE_CHANNELS = (
    *("flux", "change", "slow_change", "floor_change", "slow_floor_change"),
    *("novelty", "slow_novelty", "slowest_novelty"),
)
CHANNELS = (
    *("loudness", "above_floor", "rise", "slow_rise", "brightness", "similarity", "brevity"),
    *EDGE_CHANNELS,
)


@dataclass(frozen=True, eq=False)
class Acoustics:
    channels: Array  # [CHANNELS, steps]; step i describes the boundary at its start
    silent: np.ndarray  # [steps], bool
    duration: float

    def __getitem__(self, name: str) -> Array:
        return self.channels[CHANNELS.index(name)]

    def select(self, *names: str) -> Array:
        """[names, steps]."""
        return np.stack([self[name] for name in names])


def acoustics_of(recording: Recording) -> Acoustics:
    """An hour at a time, which keeps a long recording's arrays small and quick."""
    blocks = []
    for start in range(0, ceil(recording.duration), _BLOCK):
        first = max(0, start - _MARGIN)
        channels = _channels(recording.excerpt(first, start + _BLOCK + _MARGIN))
        blocks.append(channels[:, (start - first) * GRID_RATE :][:, : _BLOCK * GRID_RATE])
    return Acoustics(np.hstack(blocks), is_digital_silence(recording), recording.duration)


def _channels(recording: Recording) -> Array:
    steps = grid_steps(recording.duration)
    bands = resample(recording.bands.T, LEVEL_RATE, steps)  # [bands, steps]
    bands = np.maximum(bands, rolling_max(bands.max(0), NEIGHBOURHOOD) - _RANGE_DB)
    level = 10 * np.log10((10 ** (bands / 10)).sum(0))
    half = len(bands) // 2

    def rise(seconds: float) -> Array:
        before, after = either_side(rolling_mean(level, seconds), seconds)
        return (after - before) / 10

    def change(rolled: Array, seconds: float) -> Array:
        before, after = either_side(rolled, seconds)
        return np.log1p(np.abs(after - before).mean(0) / 3)

    acoustic = {
        "loudness": 1 + (level - rolling_max(level, NEIGHBOURHOOD)) / 20,
        "above_floor": (level - rolling_min(level, 12)) / 20,
        "rise": rise(0.1),
        "slow_rise": rise(0.5),
        "brightness": (bands[half:].mean(0) - bands[:half].mean(0)) / 30,
        # People mark single barks in a short clip, and whole bouts in a long recording.
        "brevity": np.full(steps, np.interp(recording.duration, [12, 30], [1, 0])),
        "flux": change(bands, 0.1),
        "change": change(rolling_mean(bands, 0.5), 0.5),
        "slow_change": change(rolling_mean(bands, 2.5), 2.5),
        "floor_change": change(rolling_min(bands, 0.9), 0.9),
        "slow_floor_change": change(rolling_min(bands, 3), 3),
    }
    named = acoustic | _frame_channels(recording, steps)
    return np.stack([named[name] for name in CHANNELS], dtype=np.float32).clip(-4, 4)


def _sum_of_squares(rows: Array) -> Array:
    return np.einsum("rs,rs->s", rows, rows)


def _frame_channels(recording: Recording, steps: int) -> dict[str, Array]:
    """Distances between the encoder's frames, in units of their usual size nearby."""
    import torch  # here, since `amr prune` must not import it

    from amr_core.runtime.threads import thread_map

    scales = {"novelty": 0.5, "slow_novelty": 1.5, "slowest_novelty": 4.0}

    def squared(first: int) -> Array:
        """A few dimensions at a time, for memory: [scales and then similarity, steps]."""
        # torch converts float16 many times faster than numpy.
        frames = torch.from_numpy(recording.frames[:, first : first + 32]).float().T.contiguous()
        part, rows = resample(frames.numpy(), recording.frame_rate, steps), []
        for seconds in scales.values():
            rolled = rolling_mean(part, seconds)
            rows.append(_sum_of_squares(np.subtract(*either_side(rolled, seconds))))
        return np.stack([*rows, _sum_of_squares(part - rolled)])  # the last, to the 4 s around

    total = np.zeros((len(scales) + 1, steps), np.float32)
    for part in thread_map(squared, range(0, recording.frames.shape[1], 32)):
        total += part
    distances = dict(zip((*scales, "similarity"), np.sqrt(total), strict=True))
    usual = rolling_mean(distances["slow_novelty"], NEIGHBOURHOOD).clip(min=0) + 1e-4
    channels = {name: np.log1p(values / usual) for name, values in distances.items()}
    return channels | {"similarity": 1 - channels["similarity"]}
