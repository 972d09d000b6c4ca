"""R1 and mAP by the rules of DCASE 2026 task 6, computed for all queries at once."""

from collections.abc import Sequence

import numpy as np

from amr_core.core.errors import AmrError
from amr_core.core.spans import Array, best_iou, iou, lengths

THRESHOLDS = np.linspace(0.5, 0.95, 10).round(2)
DEPTH = 10  # predictions of a query that count towards mAP
LONGEST_WINDOW = 1500  # seconds; the challenge ignores longer true windows
METRICS = ("R1@0.5", "R1@0.7", "mAP", "mAP@0.5", "mAP@0.75")


def score(predictions: Sequence[Array], truths: Sequence[Array]) -> dict[str, float]:
    """The five figures in percent, unrounded.

    Each query has predictions [n, 3], best first, and true windows [m, 2]. One without predictions
    is a miss; one without true windows is left out.
    """
    return {name: float(each.mean()) for name, each in per_query(predictions, truths).items()}


def per_query(predictions: Sequence[Array], truths: Sequence[Array]) -> dict[str, Array]:
    """Each metric in percent for each query that counts, [queries]."""
    pairs = scorable(predictions, truths)
    counts = np.array([len(truth) for _, truth in pairs])
    # Only windows within reach of a scored prediction are laid out; there may be thousands more.
    pairs = [
        (spans, truth[best_iou(truth, spans[:DEPTH].reshape(-1, 3)) >= 0.49])
        for spans, truth in pairs
    ]
    # Padding has IoU 0, so it neither hits nor can be claimed.
    ious = np.zeros((len(pairs), DEPTH, max(1, *(len(truth) for _, truth in pairs))))
    scores = np.full((len(pairs), DEPTH), -np.inf)
    for query, (spans, truth) in enumerate(pairs):
        if count := min(len(spans), DEPTH):
            ious[query, :count, : len(truth)] = iou(spans[:count], truth)
            scores[query, :count] = spans[:count, 2]

    first = ious[:, 0].max(axis=1)  # R1 takes the first listed, whatever its score
    order = np.argsort(-scores, axis=1, kind="stable")
    ranked = np.take_along_axis(ious, order[:, :, None], axis=1)
    ap = _precision_sums(ranked) / counts[:, None]  # [queries, thresholds]
    figures = (first >= 0.5, first >= 0.7, ap.mean(axis=1), ap[:, 0], ap[:, 5])
    return {name: 100.0 * each for name, each in zip(METRICS, figures, strict=True)}


def counted(truth: Array) -> Array:
    """The true windows that the challenge scores."""
    truth = truth.reshape(-1, 2)
    sizes = lengths(truth)
    return truth[(sizes > 0) & (sizes <= LONGEST_WINDOW)]


def scorable(predictions: Sequence[Array], truths: Sequence[Array]) -> list[tuple[Array, Array]]:
    """Predictions and true windows of the queries that have a true window that counts."""
    every = zip(predictions, map(counted, truths), strict=True)
    pairs = [(spans, truth) for spans, truth in every if len(truth)]
    if not pairs:
        raise AmrError(f"No query has a true window of up to {LONGEST_WINDOW} s to score against.")
    return pairs


def _precision_sums(ious: Array) -> Array:
    """The precision envelope summed over hits: [queries, ranks, windows] to [queries, thresholds].

    Each prediction in turn claims the free true window that it overlaps best.
    """
    queries, ranks, windows = ious.shape
    ious = ious[:, :, ::-1]  # on equal IoU the later window is claimed
    free = np.ones((queries, len(THRESHOLDS), windows), dtype=bool)
    hits = np.zeros((queries, len(THRESHOLDS), ranks), dtype=bool)
    for rank in range(ranks):
        offers = ious[:, None, rank] * free
        hits[:, :, rank] = offers.max(axis=2) >= THRESHOLDS
        query, level = np.nonzero(hits[:, :, rank])
        free[query, level, offers[query, level].argmax(axis=1)] = False
    precision = hits.cumsum(axis=2) / np.arange(1, ranks + 1)
    envelope = np.maximum.accumulate(precision[:, :, ::-1], axis=2)[:, :, ::-1]
    return (envelope * hits).sum(axis=2)
