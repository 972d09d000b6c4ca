"""Geometry of spans: arrays whose last axis starts with (start, end), in seconds."""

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
