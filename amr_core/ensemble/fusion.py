"""Weighted boxes fusion in one dimension, and non-maximum suppression for comparison."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from amr_core.core.errors import AmrError
from amr_core.core.spans import Array, lengths

Method = Literal["wbf", "nms"]

DEFAULT_IOU = 0.65
_SPANS_PER_CELL = 16


@dataclass(frozen=True, eq=False)
class Fused:
    """The consensus of several members."""

    spans: Array  # [k, 3]: start, end, score in 0 to 1; best first
    votes: NDArray[np.int32]  # [k, members]: the row of each member's span in the cluster, or -1


@dataclass(slots=True, eq=False)
class _Cluster:
    start: float
    end: float
    score: float
    cell: int
    index: int
    voters: int  # one bit per member


def fuse(
    members: Sequence[Array],
    weights: Sequence[float],
    threshold: float = DEFAULT_IOU,
    method: Method = "wbf",
) -> Fused:
    """Merge the members' spans, each [n, 3], wherever their IoU is above `threshold`.

    WBF averages the ends by weighted score, and scores a cluster with the weighted mean over all
    members, an absent one counting as 0. NMS keeps each cluster's strongest span as it is.
    Only a member's strongest span in a cluster votes. Members of weight 0 and spans that are
    empty or not finite take no part.
    """
    if not 0 <= threshold <= 1:
        raise AmrError(f"The IoU threshold must lie between 0 and 1, not {threshold:g}.")
    if method not in ("wbf", "nms"):
        raise AmrError(f"The fusion method must be wbf or nms, not {method!r}.")
    shares = _shares(weights, len(members))
    spans, owners, rows = _pool(members, shares)
    fused, joined = _cluster(spans, owners, threshold, average=method == "wbf")
    if method == "wbf" and len(fused):
        fused[:, 2] = np.minimum(fused[:, 2] / shares.sum(), 1)

    votes = np.full((len(fused), len(members)), -1, dtype=np.int32)
    voted = joined >= 0
    votes[joined[voted], owners[voted]] = rows[voted]
    order = np.argsort(-fused[:, 2], kind="stable")
    return Fused(fused[order], votes[order])


def _shares(weights: Sequence[float], count: int) -> Array:
    """Weights over the largest, rounded so that their scale cannot even decide a tie."""
    given = np.asarray(weights, dtype=float)
    if len(given) != count:
        raise AmrError(f"Give one weight for each of the {count} members, not {len(given)}.")
    if not (np.isfinite(given) & (given >= 0)).all():
        raise AmrError("Weights must be finite numbers of 0 or more.")
    return (given / (given.max(initial=0) or 1)).round(12)


def _pool(
    members: Sequence[Array], shares: Array
) -> tuple[Array, NDArray[np.intp], NDArray[np.intp]]:
    """The usable spans [n, 3] by falling weighted score, with the member and row of each."""
    spans = np.concatenate([np.empty((0, 3)), *(member for member in members if len(member))])
    counts = np.array([len(member) for member in members], dtype=np.intp)
    owners = np.repeat(np.arange(len(members)), counts)
    rows = np.arange(len(spans)) - (counts.cumsum() - counts)[owners]

    usable = np.isfinite(spans).all(axis=1) & (spans[:, 1] > spans[:, 0]) & (shares[owners] > 0)
    spans[:, 2] = spans[:, 2].clip(0, 1) * shares[owners]
    order = np.flatnonzero(usable)[np.argsort(-spans[usable, 2], kind="stable")]
    return spans[order], owners[order], rows[order]


def _cluster(
    spans: Array, owners: NDArray[np.intp], threshold: float, average: bool
) -> tuple[Array, NDArray[np.intp]]:
    """Let each span in turn join the cluster it overlaps best, or start one.

    Returns the clusters [k, 3] and the cluster that each span voted in, or -1. Every step depends
    on the last and looks at a handful of numbers, where plain floats beat numpy many times over.
    """
    # Clusters are filed in cells by their centre. One that a span can match has its centre
    # within `reach` of the span's, so the work per span does not grow with the recording.
    centres, sizes = (spans[:, 0] + spans[:, 1]) / 2, lengths(spans)
    reach = np.minimum(sizes * (1 / max(threshold, 1e-9) - 1), sizes + sizes.max(initial=0)) / 2
    edges = np.sort(centres)[_SPANS_PER_CELL::_SPANS_PER_CELL]
    firsts = edges.searchsorted(centres - reach).tolist()
    stops = (edges.searchsorted(centres + reach) + 1).tolist()
    bounds = edges.tolist()
    cells: list[list[_Cluster]] = [[] for _ in range(len(bounds) + 1)]

    clusters: list[_Cluster] = []
    joined = []
    for start, end, score, owner, first, stop in zip(
        *spans.T.tolist(), owners.tolist(), firsts, stops, strict=True
    ):
        best, best_iou = None, threshold
        for cell in cells[first:stop]:
            for other in cell:
                a, b = other.start, other.end
                shared = (b if b < end else end) - (a if a > start else start)
                iou = shared / ((b if b > end else end) - (a if a < start else start))
                if iou > best_iou or (iou == best_iou and best and other.index < best.index):
                    best, best_iou = other, iou

        if best is None:
            home = bisect_left(bounds, (start + end) / 2)
            best = _Cluster(start, end, score, home, len(clusters), 0)
            clusters.append(best)
            cells[home].append(best)
        elif best.voters >> owner & 1:
            joined.append(-1)
            continue
        elif average and score > 0:
            best.score += score
            pull = score / best.score
            best.start += (start - best.start) * pull
            best.end += (end - best.end) * pull
            home = bisect_left(bounds, (best.start + best.end) / 2)
            if home != best.cell:
                cells[best.cell].remove(best)
                cells[home].append(best)
                best.cell = home
        best.voters |= 1 << owner
        joined.append(best.index)

    fused = np.array([(cluster.start, cluster.end, cluster.score) for cluster in clusters])
    return fused.reshape(-1, 3), np.array(joined, dtype=np.intp)
