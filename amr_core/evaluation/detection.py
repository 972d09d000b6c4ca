"""What a threshold lets through: precision, recall and false matches an hour."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from amr_core.core.spans import Array, best_iou, lengths, merged, seconds_inside

RIGHT_IOU = 0.5
RIGHT_SHARE = 0.8
SCORE_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class Detection:
    """Shares are in percent, and None where there is nothing to take a share of."""

    matches: int
    precision: float | None  # matches that are right
    recall: float | None  # true windows that are found
    time_f1: float | None  # of the seconds in matches against those in true windows
    false_per_hour: float | None  # for each query; None unless all durations are known
    absent_rejected: float | None  # queries without a true window that get no match


def is_right(spans: Array, truth: Array) -> np.ndarray:
    """For each span, whether it fits a true window or lies almost wholly within true windows."""
    inside = seconds_inside(spans, truth) / lengths(spans).clip(min=1e-9)
    return (best_iou(spans, truth) >= RIGHT_IOU) | (inside >= RIGHT_SHARE)


def detection(
    predictions: Sequence[Array],
    truths: Sequence[Array],
    durations: Sequence[float | None],
    threshold: float,
) -> Detection:
    """Each query has predictions [n, 3], true windows [m, 2] and its recording's seconds."""
    matches = right = found = rejected = 0
    shared = total = 0.0
    for spans, truth in zip(predictions, truths, strict=True):
        spans = spans[spans[:, 2] >= threshold]
        matches += len(spans)
        right += int(is_right(spans, truth).sum())
        found += int(is_right(truth, spans).sum())
        rejected += not len(truth) and not len(spans)
        shared += seconds_inside(merged(spans), truth).sum()
        total += lengths(merged(spans)).sum() + lengths(merged(truth)).sum()
    hours = sum(seconds or 0 for seconds in durations) / 3600
    return Detection(
        matches=matches,
        precision=_percent(right, matches),
        recall=_percent(found, sum(map(len, truths))),
        time_f1=_percent(2 * shared, total),
        false_per_hour=(matches - right) / hours if all(durations) else None,
        absent_rejected=_percent(rejected, sum(not len(truth) for truth in truths)),
    )


def _percent(part: float, whole: float) -> float | None:
    return float(100 * part / whole) if whole else None
