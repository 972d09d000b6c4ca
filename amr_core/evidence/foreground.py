"""What stands out of a recording's background, in its frames and in its spectrogram.

The background is that of the 25 s around, so an hour is read as a minute is.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn import functional as F

from amr_core.core.curves import grid_steps, resample
from amr_core.core.recording import BANDS, GRID_RATE, LEVEL_RATE, Recording
from amr_core.core.spans import Array
from amr_core.evidence.whitening import Whitening

FINE = LEVEL_RATE // GRID_RATE  # steps of the spectrogram in one of the grid
_BLOCK = 5  # seconds that share a background
_REACH = 2  # blocks on either side that it is taken from
_RANGE_DB = 50  # under the loudest band nearby, where the floor lies at the lowest
_STEADY_DB = 25
# A sound partly replaces the background in a frame, so only this much of that is subtracted.
_SUBTRACTED = 0.7


@dataclass(frozen=True, eq=False)
class Foreground:
    frame_rate: float
    frames: Tensor  # [frames, width], unit length
    block: Tensor  # [frames]: the block that each lies in
    background: Tensor  # [blocks, width]: the mean of the quiet frames
    mean: Tensor  # [blocks, width]: the mean of all
    is_whitened: bool
    distinct: Tensor  # [frames, width], unit length: less their background, and whitened
    spectrum: Tensor  # [FINE steps, BANDS]: root amplitude above the floor
    coarse: Tensor  # [steps, BANDS]: its mean in each step
    texture: Tensor  # [steps, measures]
    floor: Tensor  # [steps, BANDS]: the floor's root amplitude
    snr: Tensor  # [steps, BANDS]: dB above the floor, or 0

    @classmethod
    def of(
        cls, recording: Recording, whitening: Whitening | None = None, steady: bool = False
    ) -> "Foreground":
        """With `steady`, a sound that never stops is not taken for the background."""
        steps, rate = grid_steps(recording.duration), recording.frame_rate
        bands = torch.from_numpy(recording.bands).float()
        bands = torch.cat([bands, bands[-1:].expand(FINE, -1)])[: steps * FINE]
        levels = bands.view(steps, FINE, BANDS).mean(1)
        block = torch.arange(steps) // (_BLOCK * GRID_RATE)
        nearby = _nearby(levels.numpy())
        loudest, quiet = nearby[..., -1].max(1, keepdims=True), nearby[..., nearby.shape[-1] // 5]
        quiet = np.minimum(quiet, loudest - _STEADY_DB) if steady else quiet
        floor = torch.from_numpy(np.maximum(quiet, loudest - _RANGE_DB))[block]
        snr = (levels - floor).clamp(min=0)
        floor = _root_amplitude(floor + 3)
        spectrum = (_root_amplitude(bands).view(steps, FINE, BANDS) - floor[:, None]).clamp(min=0)

        activity = snr.mean(1, keepdim=True).numpy()
        nearby = _nearby(activity)
        is_quiet = activity[:, 0] <= nearby[block.numpy(), 0, nearby.shape[-1] // 3]
        frames = F.normalize(torch.from_numpy(recording.frames).float(), dim=1)
        weights = resample(is_quiet.astype(np.float32), GRID_RATE, len(frames), rate) + 1e-3
        block = ((torch.arange(len(frames)) + 0.5) / rate / _BLOCK).long()
        background = _mean_nearby(frames, torch.from_numpy(weights), block) * (not steady)
        mean = _mean_nearby(frames, torch.ones(len(frames)), block)
        distinct = frames - (_SUBTRACTED * background)[block]
        distinct = F.normalize(whitening(distinct) if whitening else distinct, dim=1)
        coarse = spectrum.mean(1)
        return cls(
            *(rate, frames, block, background, mean, whitening is not None, distinct),
            *(spectrum.flatten(0, 1), coarse, _texture(spectrum, coarse, floor), floor, snr),
        )


def _texture(spectrum: Tensor, coarse: Tensor, floor: Tensor) -> Tensor:
    """[steps, measures] of the half second around: how the sound flutters, and where it lies."""
    fine = spectrum.flatten(0, 1)
    rises = fine.diff(dim=0, prepend=fine[:1]).view(len(coarse), -1)
    loudness, place = spectrum.sum(2), torch.linspace(-1, 1, BANDS)
    sums = [
        rises.abs().sum(1) / FINE,
        (loudness - loudness.mean(1, keepdim=True)).abs().mean(1),
        loudness.flatten().diff(prepend=loudness[0, :1]).view(-1, FINE).amax(1).clamp(min=0),
        coarse.diff(dim=0, prepend=coarse[:1]).abs().sum(1),
        coarse.diff(dim=1).abs().sum(1),
        coarse @ place,
        coarse @ place.square(),
        coarse.sum(1) + 0.01 * floor.sum(1),
    ]
    *measures, total = F.avg_pool1d(torch.stack(sums), 5, 1, 2)
    return torch.stack(measures, dim=1) / total[:, None]


def _root_amplitude(decibels: Tensor) -> Tensor:
    """Under this power law a gain is a factor, which correlation ignores."""
    return (decibels * (np.log(10) / 40)).exp()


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
