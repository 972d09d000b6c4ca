"""The last steps before spans are shown: exact edges, no overlaps, and each bout once."""

from bisect import bisect_left, bisect_right

import numpy as np

from amr_core.core.curves import maxima_between, rolling_mean
from amr_core.core.recording import GRID_RATE, LEVEL_RATE, Recording
from amr_core.core.spans import Array, lengths, runs

EDGE_REACH = 0.16  # seconds
CLEAR_STEP_DB = 4.0
BOUT_SMOOTHING = 1.0  # seconds
BOUT_SALIENCY = 0.6
LONG_SPAN = 10.0  # seconds
SURE_SALIENCY = 0.8


def extend_long(spans: Array, saliency: Array) -> Array:
    """Edges [n, 2], with those of long spans moved out for as long as the saliency stays high.

    A head places an edge to within a share of the span's length, which for a song is seconds.
    """
    high = runs(rolling_mean(saliency, BOUT_SMOOTHING) > SURE_SALIENCY) / GRID_RATE
    high = np.r_[high, [[np.inf, np.inf]]]
    edges, reach = spans[:, :2], np.where(lengths(spans) >= LONG_SPAN, lengths(spans) / 4, 0)
    around = high[high[:, 1].searchsorted(edges)]  # [n, 2, 2]: the run that each edge may lie in
    outward = np.stack([edges[:, 0] - around[:, 0, 0], around[:, 1, 1] - edges[:, 1]], axis=1)
    moves = (around[..., 0] <= edges) & (outward > BOUT_SMOOTHING / 2) & (outward <= reach[:, None])
    return edges + np.where(moves, outward, 0) * [-1, 1]


def refine_edges(spans: Array, recording: Recording) -> Array:
    """Move each edge to the clearest step in the band levels near it, if there is one."""
    reach, side = round(EDGE_REACH * LEVEL_RATE), 3
    offsets = np.arange(-reach, reach + 1)
    nearest = np.round(spans[:, :2] * LEVEL_RATE).astype(int)  # [n, 2]
    around = nearest[..., None] + np.arange(-reach - side, reach + side)
    bands = recording.bands.take(around, axis=0, mode="clip").astype(np.float32)
    bands = np.maximum(bands, bands.max(axis=(2, 3), keepdims=True) - 60)
    means = np.mean([bands[:, :, i : i + len(offsets) + side] for i in range(side)], axis=0)
    rise = means[:, :, side:] - means[:, :, :-side]
    rise[:, 1] *= -1
    # A start is a rise and an end a fall, in whichever bands the sound occupies.
    clarity = np.sqrt(np.square(rise.clip(min=0)).mean(-1)) * (1 - 0.3 * np.abs(offsets) / reach)
    clarity *= np.abs(offsets) / LEVEL_RATE <= 0.25 * lengths(spans)[:, None, None]
    moved = (nearest + offsets[clarity.argmax(-1)]) / LEVEL_RATE
    edges = np.where(clarity.max(-1) > CLEAR_STEP_DB, moved, spans[:, :2]).clip(
        0, recording.duration
    )
    return np.where(edges[:, 1:] > edges[:, :1], edges, spans[:, :2])


def disjoint(spans: Array) -> tuple[list[int], Array]:
    """Rows of spans [n, 3], best first, and their edges [rows, 2], of which none overlap.

    A span that shares over a third of the shorter with a better one goes; the rest are trimmed.
    """
    starts: list[float] = []  # of the kept spans, in order of time
    ends: list[float] = []
    rows, edges = [], []
    order = np.argsort(-spans[:, 2], kind="stable")
    for row, (start, end) in zip(order.tolist(), spans[order, :2].tolist(), strict=True):
        first, stop = bisect_right(ends, start), bisect_left(starts, end)
        better = list(zip(starts[first:stop], ends[first:stop], strict=True))
        if all(3 * (min(end, b) - max(start, a)) <= min(end - start, b - a) for a, b in better):
            for a, b in better:
                start, end = (b, end) if a <= start else (start, a)
            at = bisect_left(starts, start)
            starts.insert(at, start)
            ends.insert(at, end)
            rows.append(row)
            edges.append((start, end))
    return rows, np.array(edges).reshape(-1, 2)


def bouts(spans: Array, saliency: Array, least_score: float) -> list[list[int]]:
    """Group the rows of disjoint spans [n, 3] that are pieces of one bout, each best first.

    Two matches are one bout if the saliency [steps] stays high from one to the other. Weaker
    spans between them belong to it too.
    """
    order = np.argsort(spans[:, 0])
    matches = np.flatnonzero(spans[order, 2] >= least_score)  # places in `order`
    earlier, later = spans[order[matches[:-1]]], spans[order[matches[1:]]]
    smooth = rolling_mean(saliency, BOUT_SMOOTHING)
    lowest = -maxima_between(-smooth, earlier[:, 1] - 0.1, later[:, 0] + 0.1)
    continues = np.zeros(len(spans), bool)
    for place in np.flatnonzero(lowest > BOUT_SALIENCY):
        continues[matches[place] + 1 : matches[place + 1] + 1] = True
    groups = np.split(order, np.flatnonzero(~continues)[1:])
    return [sorted(group.tolist(), key=lambda row: -spans[row, 2]) for group in groups]
