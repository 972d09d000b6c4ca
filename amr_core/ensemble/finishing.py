"""The last steps before spans are shown: exact edges, and each occurrence once."""

from bisect import bisect_left

import numpy as np

from amr_core.core.recording import LEVEL_RATE, Recording
from amr_core.core.spans import Array, lengths

EDGE_REACH = 0.16  # seconds
CLEAR_STEP_DB = 4.0


def refine_edges(spans: Array, recording: Recording) -> Array:
    """Move each edge to the clearest step in the band levels near it, if there is one."""
    reach, side = round(EDGE_REACH * LEVEL_RATE), 3
    offsets = np.arange(-reach, reach + 1)
    nearest = np.round(spans[:, :2] * LEVEL_RATE).astype(int)  # [n, 2]
    around = nearest[..., None] + np.arange(-reach - side, reach + side)
    bands = recording.bands.take(around, axis=0, mode="clip").astype(np.float32)
    bands = np.maximum(bands, bands.max(axis=(2, 3), keepdims=True) - 60)
    means = np.lib.stride_tricks.sliding_window_view(bands, side, axis=2).mean(-1)
    rise = (means[:, :, side:] - means[:, :, :-side]) * np.array([1, -1])[:, None, None]
    # A start is a rise and an end a fall, in whichever bands the sound occupies.
    clarity = np.sqrt(np.square(rise.clip(min=0)).mean(-1)) * (1 - 0.3 * np.abs(offsets) / reach)
    clarity *= np.abs(offsets) / LEVEL_RATE <= 0.25 * lengths(spans)[:, None, None]
    moved = (nearest + offsets[clarity.argmax(-1)]) / LEVEL_RATE
    edges = np.where(clarity.max(-1) > CLEAR_STEP_DB, moved, spans[:, :2]).clip(
        0, recording.duration
    )
    return np.where(edges[:, 1:] > edges[:, :1], edges, spans[:, :2])


def distinct(spans: Array) -> list[int]:
    """Rows of spans [n, 3], best first, that no better span overlaps by a third of the shorter."""
    starts: list[float] = []  # of the kept spans; none holds another, so their ends are sorted too
    ends: list[float] = []
    kept = []
    order = np.argsort(-spans[:, 2], kind="stable")
    for row, (start, end) in zip(order.tolist(), spans[order, :2].tolist(), strict=True):
        first, stop = bisect_left(ends, start), bisect_left(starts, end)
        if all(
            3 * (min(end, b) - max(start, a)) <= min(end - start, b - a)
            for a, b in zip(starts[first:stop], ends[first:stop], strict=True)
        ):
            at = bisect_left(starts, start)
            starts.insert(at, start)
            ends.insert(at, end)
            kept.append(row)
    return kept
