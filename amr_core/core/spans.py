"""Geometry of spans: arrays whose last axis starts with (start, end), in seconds."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]


def overlap(first: Array, second: Array) -> Array:
    """Seconds that each pair shares: [n, 2+] and [m, 2+] give [n, m]."""
    start = np.maximum(first[:, None, 0], second[None, :, 0])
    end = np.minimum(first[:, None, 1], second[None, :, 1])
    return np.maximum(end - start, 0)


def lengths(spans: Array) -> Array:
    return spans[:, 1] - spans[:, 0]


def iou(first: Array, second: Array) -> Array:
    """Intersection over union of each pair, [n, m]; 0 where both are empty."""
    shared = overlap(first, second)
    union = lengths(first)[:, None] + lengths(second)[None, :] - shared
    return np.divide(shared, union, out=np.zeros(shared.shape), where=union > 0)


def overlapping(first: Array, second: Array) -> tuple[NDArray[np.intp], NDArray[np.intp], Array]:
    """The rows of each pair that overlaps, and the seconds that it shares.

    Time and memory grow with the number of such pairs, where `overlap` needs every pair.
    """

    def starting_inside(outer: Array, inner: Array, side: Literal["left", "right"]) -> np.ndarray:
        order = np.argsort(inner[:, 0])
        low = inner[order, 0].searchsorted(outer[:, 0], side)
        counts = (inner[order, 0].searchsorted(outer[:, 1]) - low).clip(min=0)
        places = np.arange(counts.sum()) + np.repeat(low + counts - counts.cumsum(), counts)
        return np.stack([np.repeat(np.arange(len(outer)), counts), order[places]])

    rows, columns = np.hstack(
        [starting_inside(first, second, "left"), starting_inside(second, first, "right")[::-1]]
    )
    a, b = first[rows], second[columns]
    return rows, columns, (np.minimum(a[:, 1], b[:, 1]) - np.maximum(a[:, 0], b[:, 0])).clip(min=0)


def best_iou(spans: Array, others: Array) -> Array:
    """Each span's highest IoU with any of the others, [n]."""
    rows, columns, shared = overlapping(spans, others)
    best, union = np.zeros(len(spans)), lengths(spans)[rows] + lengths(others)[columns] - shared
    np.maximum.at(best, rows, shared / union.clip(min=1e-12))
    return best


def merged(spans: Array, gap: float = 0) -> Array:
    """The same time as disjoint spans [k, 2], in order. Gaps up to `gap` seconds are closed."""
    spans = spans[np.argsort(spans[:, 0]), :2]
    reached = np.maximum.accumulate(spans[:, 1])
    opens = (spans[:, 0] - np.r_[-np.inf, reached][:-1]).round(6) > gap
    return np.stack([spans[opens, 0], reached[np.roll(opens, -1)]], axis=1)


def complement(spans: Array, duration: float) -> Array:
    """The gaps [k, 2] before, between and after the spans. The first and last may be empty."""
    return np.r_[0, merged(spans).ravel(), duration].reshape(-1, 2)


def seconds_inside(spans: Array, others: Array) -> Array:
    """How much of each span lies within any of the others, [n]."""
    rows, _, shared = overlapping(spans, merged(others))
    return np.bincount(rows, shared, len(spans)).astype(float)


def runs(mask: NDArray[np.bool_], bridge: int = 0) -> NDArray[np.intp]:
    """Index pairs [n, 2], end exclusive, of the true stretches; gaps up to `bridge` are closed."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    if len(edges) == 0:
        return edges
    apart = edges[1:, 0] - edges[:-1, 1] > bridge
    return np.stack([edges[np.r_[True, apart], 0], edges[np.r_[apart, True], 1]], axis=1)


def best_first(spans: Array) -> Array:
    """Order scored spans [n, 3] by falling score; equal scores keep their order."""
    return spans[np.argsort(-spans[:, 2], kind="stable")]
