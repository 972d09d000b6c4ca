"""Ways to cut scored spans from a curve. To add one, write a function and list it in CUTTERS."""

from collections.abc import Callable

import numpy as np

from amr_core.core.curves import (
    either_side,
    means_between,
    rolling_max,
    rolling_mean,
    rolling_median,
)
from amr_core.core.peaks import find_peaks, peak_extents
from amr_core.core.recording import GRID_RATE
from amr_core.core.spans import Array, best_first, lengths, runs
from amr_core.evidence.acoustics import Acoustics

# A curve [steps] in 0 to 1, the recording's acoustics and a time scale give spans [n, 3].
Cutter = Callable[[Array, Acoustics, float], Array]
SECONDS_PER_SPAN = 5  # a member proposes this densely, and at least ten spans if it has them


def saliency(curve: Array, _: Acoustics, seconds: float) -> Array:
    """The paper's rule: peaks above 0.85 of the range, grown while above 0.7, at most 10 s."""
    scaled = rolling_mean((curve - curve.min()) / max(np.ptp(curve), 1e-12), seconds)
    cap, spans = 10 * GRID_RATE, []
    # Smoothing can take a lone peak under 0.85; the highest one always counts.
    for first, stop in runs(scaled > min(0.7, 0.7 * scaled.max() / 0.85)):
        peak = first + scaled[first:stop].argmax()
        if scaled[peak] >= min(0.85, scaled.max()):
            first = max(first, min(peak - cap // 2, stop - cap))
            spans.append((first / GRID_RATE, min(stop, first + cap) / GRID_RATE, scaled[peak]))
    return np.array(spans, float).reshape(-1, 3)


def plateaus(curve: Array, _: Acoustics, seconds: float) -> Array:
    """Each peak of the median-filtered curve, grown while above 0.4 of its height."""
    smooth = np.pad(rolling_median(curve, seconds), 1).astype(float)
    extents = peak_extents(smooth, find_peaks(smooth, 1e-4), 0.6, 1800 * GRID_RATE)
    return _scored(curve, (_distinct(extents) - 0.5) / GRID_RATE)


def steps(curve: Array, _: Acoustics, seconds: float) -> Array:
    """From a rise of the curve to one of its next few falls."""
    padded = np.pad(np.sqrt(curve), (1, 1))
    before, after = either_side(rolling_mean(padded, seconds), seconds)
    slope = (after - before) / (rolling_max(padded, 4 * seconds) + 1e-3)
    rises, falls = (
        find_peaks(np.pad(sign * slope, 1), 0.15, seconds * GRID_RATE / 2) - 2 for sign in (1, -1)
    )
    return _paired(curve, np.r_[0, rises], np.r_[falls, len(curve)], 3)


def onsets(curve: Array, acoustics: Acoustics, seconds: float) -> Array:
    """Bursts of loudness, whatever they are, with pauses up to `seconds` closed."""
    above = acoustics["above_floor"]  # in units of 20 dB
    loud = above > np.maximum(0.2, 0.5 * rolling_max(above, 2))
    return _scored(curve, runs(loud, round(seconds * GRID_RATE)) / GRID_RATE)


def changes(curve: Array, acoustics: Acoustics, seconds: float) -> Array:
    """Stretches between points, at least `seconds` apart, at which the whole scene changes."""
    names = ("flux", "floor_change", "slow_floor_change", "slow_change", "slow_novelty")
    change = np.sum([acoustics[name] for name in names], axis=0)
    cuts = find_peaks(change, rolling_mean(change, 30), seconds * GRID_RATE)
    cuts = np.r_[0, cuts, len(curve)]
    return _paired(curve, cuts, cuts, 4)


def stretches(curve: Array, _: Acoustics, seconds: float) -> Array:
    """Where the smoothed curve stays above each of a few levels, with shorter pauses closed."""
    smooth, bridge = rolling_median(curve, seconds / 2), round(seconds * GRID_RATE)
    found = np.concatenate([runs(smooth > level, bridge) for level in (0.2, 0.5, 0.8)])
    spans = _scored(curve, _distinct(found) / GRID_RATE)
    spans[:, 2] *= lengths(spans) / (lengths(spans) + seconds)  # brief ones are others' work
    return spans


CUTTERS: dict[str, Cutter] = {
    cutter.__name__: cutter for cutter in (saliency, plateaus, steps, stretches, onsets, changes)
}


def top_spans(spans: Array, duration: float) -> Array:
    """Inside the recording, best first, and no more than its length warrants."""
    spans = np.column_stack([spans[:, :2].clip(0, duration), spans[:, 2].clip(0, 1)])
    spans = best_first(spans[lengths(spans) > min(0.03, duration / 2)])
    return spans[: max(10, round(duration / SECONDS_PER_SPAN))]


def _distinct(pairs: np.ndarray) -> np.ndarray:
    """The different rows of [n, 2], in order. `np.unique` takes ten times as long."""
    pairs = pairs[np.lexsort(pairs.T[::-1])]
    return pairs[np.diff(pairs, axis=0, prepend=np.inf).any(1)]


def _scored(curve: Array, spans: Array) -> Array:
    return np.column_stack([spans, means_between(curve, spans[:, 0], spans[:, 1])])


def _paired(curve: Array, starts: np.ndarray, ends: np.ndarray, reach: int) -> Array:
    """Each start with its next few ends, scored by how far the inside stands above the flanks."""
    later = ends.searchsorted(starts, "right")[:, None] + np.arange(reach)
    pairs = np.stack(np.broadcast_arrays(starts[:, None], ends.take(later, mode="clip")), axis=-1)
    spans = _scored(curve, _distinct(pairs.reshape(-1, 2)) / GRID_RATE)
    start, end, flank = spans[:, 0], spans[:, 1], np.minimum(lengths(spans) / 2, 2)
    flanks = means_between(curve, np.stack([start - flank, end]), np.stack([start, end + flank]))
    spans[:, 2] -= 0.5 * flanks.max(0)
    return spans[spans[:, 2] > 0]
