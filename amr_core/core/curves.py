"""Small operations on curves: arrays whose last axis is time."""

import numpy as np
from scipy import ndimage

from amr_core.core.recording import GRID_RATE
from amr_core.core.spans import Array


def grid_steps(duration: float) -> int:
    return max(1, int(np.ceil(duration * GRID_RATE - 1e-6)))


def _size(seconds: float) -> int:
    return round(seconds * GRID_RATE) | 1


def rolling_mean(curves: Array, seconds: float) -> Array:
    return ndimage.uniform_filter1d(curves, _size(seconds))


def rolling_max(curves: Array, seconds: float) -> Array:
    return ndimage.maximum_filter1d(curves, _size(seconds))


def rolling_min(curves: Array, seconds: float) -> Array:
    return ndimage.minimum_filter1d(curves, _size(seconds))


def rolling_median(curve: Array, seconds: float) -> Array:
    return ndimage.median_filter(curve, min(_size(seconds), len(curve) | 1), mode="nearest")


def either_side(rolled: Array, seconds: float) -> tuple[Array, Array]:
    """From a filter of that length, its value for the stretch before each step and from it on."""
    half, steps = _size(seconds) // 2, rolled.shape[-1]
    first, last = rolled[..., :1].repeat(half + 1, -1), rolled[..., -1:].repeat(half, -1)
    padded = np.concatenate([first, rolled, last], axis=-1)
    return padded[..., :steps], padded[..., -steps:]


def resample(curves: Array, rate: float, steps: int, new_rate: float = GRID_RATE) -> Array:
    """Onto another time grid: averaged where that is coarser, interpolated where it is finer."""
    last = curves.shape[-1] - 1
    if rate == new_rate:
        padding = curves[..., -1:].repeat(max(steps - last - 1, 0), -1)
        return np.concatenate([curves[..., :steps], padding], axis=-1, dtype=np.float32)
    if rate > new_rate:
        starts = np.minimum(np.round(np.arange(steps) * rate / new_rate), last).astype(int)
        sums = np.add.reduceat(curves, starts, axis=-1, dtype=np.float32)
        return sums / np.diff(starts, append=last + 1).clip(min=1).astype(np.float32)
    at = ((np.arange(steps) + 0.5) * rate / new_rate - 0.5).clip(0, last)
    low, share = at.astype(int), (at % 1).astype(np.float32)
    return curves[..., low] * (1 - share) + curves[..., np.minimum(low + 1, last)] * share


def means_between(curves: Array, starts: Array, ends: Array) -> Array:
    """Means [..., *starts.shape] between times in seconds; time outside the curve counts as 0."""
    steps = curves.shape[-1]
    total = np.cumsum(curves, axis=-1, dtype=np.float64)

    def integral(seconds: Array) -> Array:
        at = (seconds * GRID_RATE).clip(0, steps)
        step = np.minimum(at.astype(int), steps - 1)
        return total.take(step, -1) - (step + 1 - at) * curves.take(step, -1)

    return (integral(ends) - integral(starts)) / np.maximum((ends - starts) * GRID_RATE, 1e-6)


def maxima_between(curves: Array, starts: Array, ends: Array) -> Array:
    """Maxima [..., n] over the steps that each stretch touches."""
    steps = curves.shape[-1]
    first = np.floor(starts * GRID_RATE).clip(0, steps - 1)
    stop = np.ceil(ends * GRID_RATE).clip(first + 1, steps)
    # reduceat also reduces the gaps between stretches; in order of start, those stay short.
    order = np.argsort(first)
    bounds = np.stack([first, stop], axis=1)[order].astype(int).ravel()
    padded = np.concatenate([curves, curves[..., -1:]], axis=-1)
    return np.maximum.reduceat(padded, bounds, axis=-1)[..., ::2][..., np.argsort(order)]
