"""The peaks of a curve. The answers are those of scipy.signal, which is slow to import."""

import numpy as np
from numpy.typing import NDArray

from amr_core.core.spans import Array

Steps = NDArray[np.intp]


def find_peaks(curve: Array, least: float | Array, distance: float = 1) -> Steps:
    """The local maxima that reach `least`; of a flat one, its middle.

    Of two that are closer than `distance` steps, only the higher stays.
    """
    slope = np.diff(curve)
    moves = np.flatnonzero(slope)
    rising = slope[moves] > 0
    tops = np.flatnonzero(rising[:-1] & ~rising[1:])
    peaks = (moves[tops] + 1 + moves[tops + 1]) // 2
    peaks = peaks[curve[peaks] >= np.broadcast_to(least, curve.shape)[peaks]]
    if (reach := int(np.ceil(distance)) - 1) < 1:
        return peaks
    # `taken` is offset by `reach`, so that no slice of it runs over an end.
    taken, block, kept = bytearray(len(curve) + 2 * reach), b"\1" * (2 * reach + 1), []
    for peak in peaks[np.argsort(curve[peaks].astype(float))[::-1]].tolist():
        if not taken[peak + reach]:
            taken[peak : peak + len(block)] = block
            kept.append(peak)
    return np.array(sorted(kept), np.intp)


def peak_extents(curve: Array, peaks: Steps, drop: float, reach: int) -> Array:
    """[n, 2]: where the curve has lost `drop` of a peak's height on each side, in fractional steps.

    A peak is left out if the curve first rises above it, or does not fall so far in `reach` steps.
    Heights are above 0, and the curve must begin and end with 0.
    """
    heights = curve[peaks]
    levels = heights - drop * heights
    # Each side is searched in halving strides, with the extremes of every stretch of that length.
    lows, highs = [curve], [curve]
    while 2 * (size := 2 ** (len(lows) - 1)) <= min(reach, len(curve)):
        lows.append(np.minimum(lows[-1][:-size], lows[-1][size:]))
        highs.append(np.maximum(highs[-1][:-size], highs[-1][size:]))
    ends = np.stack([peaks - 1, peaks + 1])  # the nearest steps that are not yet passed
    outward = np.array([[-1], [1]])
    for power in reversed(range(len(lows))):
        firsts = ends - np.array([[2**power - 1], [0]])
        low, high = (table[power].take(firsts, mode="clip") for table in (lows, highs))
        ends += outward * 2**power * ((low > levels) & (high <= heights))

    distinct = ((curve[ends] <= levels) & (np.abs(ends - peaks) <= reach)).all(0)
    ends = ends[:, distinct]
    beyond = (levels[distinct] - curve[ends]) / (curve[ends - outward] - curve[ends])
    return (ends - outward * beyond).T
