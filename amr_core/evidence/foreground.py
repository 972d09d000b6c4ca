"""What stands out of a recording's background, in its frames and in its spectrogram.

The background is that of the 25 s around, so an hour is read as a minute is.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn import functional as F

from amr_core.core.curves import grid_steps, resample
from amr_core.core.recording import BANDS, GRID_RATE, Recording
from amr_core.core.spans import Array
from amr_core.evidence.timbre import FINE, TIMBRE, TimbreNetwork, root_amplitude
from amr_core.evidence.whitening import WHITENING, Whitening
from amr_core.runtime.devices import CPU, fast_dtype
from amr_core.runtime.fast_layers import freeze
from amr_core.runtime.files import WEIGHTS
from amr_core.runtime.weights import load_weights

_BLOCK = 5  # seconds that share a background
_REACH = 2  # blocks on either side that it is taken from
_RANGE_DB = 50  # under the loudest band nearby, where the floor lies at the lowest
_STEADY_DB = 25
# A sound partly replaces the background in a frame, so only this much of that is subtracted.
_SUBTRACTED = 0.7


@dataclass(frozen=True, eq=False)
class Embedding:
    """The trained parts that make the vectors which are compared."""

    timbre: TimbreNetwork
    whitening: Whitening | None = None


@cache
def shipped_embedding(encoder: str) -> Embedding:
    """`encoder` is an identity."""
    timbre = freeze(load_weights(WEIGHTS / TIMBRE, "timbre", TimbreNetwork), CPU, fast_dtype(CPU))
    whitening = load_weights(WEIGHTS / WHITENING, "whitening", Whitening)
    return Embedding(timbre, whitening if whitening.config["encoder"] == encoder else None)


@dataclass(frozen=True, eq=False)
class Foreground:
    """The three largest tensors are float16, for a recording's foreground is kept."""

    frame_rate: float
    is_whitened: bool
    distinct: Tensor  # [frames, width], unit length: less their background, and whitened
    activity: Tensor  # [frames]: how far each stands out, in dB
    block: Tensor  # [frames]: the block that each lies in
    background: Tensor  # [blocks, width]: the mean of the quiet frames
    mean: Tensor  # [blocks, width]: the mean of all
    timbre: Tensor  # [steps, width]
    spectrum: Tensor  # [FINE steps, BANDS]: root amplitude above the floor
    coarse: Tensor  # [steps, BANDS]: its mean in each step
    floor: Tensor  # [steps, BANDS]: the floor's root amplitude
    snr: Tensor  # [steps, BANDS]: dB above the floor, or 0

    @classmethod
    @torch.no_grad()
    def of(
        cls,
        recording: Recording,
        embedding: Embedding,
        steady: bool = False,
        in_range: Tensor | None = None,
    ) -> "Foreground":
        """With `steady`, a sound that never stops is not taken for the background.

        Outside the mask `in_range` [BANDS], only the background is kept of the spectrogram.
        """
        steps, rate = grid_steps(recording.duration), recording.frame_rate
        bands = torch.from_numpy(recording.bands).float()
        bands = torch.cat([bands, bands[-1:].expand(FINE, -1)])[: steps * FINE]
        bands = bands.view(steps, FINE, BANDS)
        levels = bands.mean(1)
        block = torch.arange(steps) // (_BLOCK * GRID_RATE)
        nearby = _nearby(levels.numpy())
        loudest, quiet = nearby[..., -1].max(1, keepdims=True), nearby[..., nearby.shape[-1] // 5]
        quiet = np.minimum(quiet, loudest - _STEADY_DB) if steady else quiet
        floor = torch.from_numpy(np.maximum(quiet, loudest - _RANGE_DB))[block]
        if in_range is not None:
            bands = bands.where(in_range, bands.minimum(floor[:, None]))
        timbre = embedding.timbre(bands[None], floor[None])[0]
        snr = (levels - floor).clamp(min=0)
        floor = root_amplitude(floor + 3)
        spectrum = (root_amplitude(bands) - floor[:, None]).clamp(min=0)

        mean_snr = snr.mean(1, keepdim=True).numpy()
        nearby = _nearby(mean_snr)
        is_quiet = mean_snr[:, 0] <= nearby[block.numpy(), 0, nearby.shape[-1] // 3]
        frames = F.normalize(torch.from_numpy(recording.frames).float(), dim=1)
        curves = np.stack([is_quiet + 1e-3, activity_of(snr).numpy()])
        weights, activity = torch.from_numpy(resample(curves, GRID_RATE, len(frames), rate))
        block = ((torch.arange(len(frames)) + 0.5) / rate / _BLOCK).long()
        background = _mean_nearby(frames, weights, block) * (not steady)
        mean = _mean_nearby(frames, torch.ones(len(frames)), block)
        distinct, whitening = frames - (_SUBTRACTED * background)[block], embedding.whitening
        distinct = F.normalize(whitening(distinct) if whitening else distinct, dim=1)
        return cls(
            *(rate, whitening is not None, distinct.half(), activity, block, background, mean),
            *(timbre.half(), spectrum.flatten(0, 1).half(), spectrum.mean(1), floor, snr),
        )


def activity_of(snr: Tensor) -> Tensor:
    """[steps, BANDS] to [steps], always above 0."""
    return snr.square().mean(1).sqrt() + 0.5


def _nearby(values: Array) -> Array:
    """[steps, n] to the sorted values within reach of each block: [blocks, n, values]."""
    size = _BLOCK * GRID_RATE
    padded = np.pad(
        values, ((_REACH * size, _REACH * size + -len(values) % size), (0, 0)), "reflect"
    )
    windows = sliding_window_view(padded[::2], (2 * _REACH + 1) * size // 2, axis=0)
    return np.sort(np.ascontiguousarray(windows[:: size // 2]))


def _mean_nearby(frames: Tensor, weights: Tensor, block: Tensor) -> Tensor:
    """[blocks, width]: the weighted mean of the frames within reach of each block."""
    sums = torch.zeros(int(block[-1]) + 1, frames.shape[1])
    sums.index_add_(0, block, frames * weights[:, None])
    sums = torch.cat([sums.T, torch.bincount(block, weights)[None]])
    nearby = F.avg_pool1d(sums, 2 * _REACH + 1, 1, _REACH)
    return (nearby[:-1] / nearby[-1]).T.contiguous()
