"""Why queries fail, and how far the figures can be trusted. All figures are in percent."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from amr_core.core.spans import Array, best_iou, lengths
from amr_core.evaluation.detection import SCORE_THRESHOLDS, Detection, detection
from amr_core.evaluation.metrics import counted, per_query, scorable, score
from amr_core.formats.labels import Label

HIT_IOU = 0.7  # IoU
LENGTHS = (0, 2, 5, 10, 30, np.inf)  # seconds; a class includes its upper edge
DEPTHS = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500)
WORST = 20  # queries that are listed


@dataclass(frozen=True)
class Outcomes:
    """How a group of queries ends at IoU 0.7. The three shares add up to 100."""

    queries: int
    found: float  # the first prediction hits
    ranking: float  # only a later one does
    coverage: float  # none does
    mAP: float


@dataclass(frozen=True)
class Miss:
    """A query whose first prediction is no hit."""

    qid: str | int
    query: str
    vid: str
    mAP: float
    iou: float  # of the first prediction
    score: float  # of the first prediction, as it was given
    first_hit: int | None  # its rank from 1


@dataclass(frozen=True)
class Analysis:
    intervals: dict[str, tuple[float, float]]  # 95%, for each metric
    tightness: float | None  # R1@0.7 over R1@0.5; None without a hit
    outcomes: Outcomes
    by_length: dict[str, Outcomes]  # by the median length of a query's true windows
    oracle_recall: dict[int, float]  # by depth: queries with a hit among that many predictions
    auroc: float | None  # None without absent queries
    detection: dict[float, Detection]  # by threshold


def analyse(
    predictions: Sequence[Array],
    truths: Sequence[Array],
    recordings: Sequence[str] | None = None,
    durations: Sequence[float | None] = (None,),
) -> Analysis:
    """Arguments are those of `bootstrap` and `detection`."""
    pairs = scorable(predictions, truths)
    figures = score(predictions, truths)
    ranks = np.array([_first_hit(spans, truth) for spans, truth in pairs])
    precisions = per_query(predictions, truths)["mAP"]
    sizes = np.array([np.median(lengths(truth)) for _, truth in pairs])

    by_length = {}
    for low, high in pairwise(LENGTHS):
        if (chosen := (low < sizes) & (sizes <= high)).any():
            name = f"{low}-{high} s" if high < np.inf else f"over {low} s"
            by_length[name] = _outcomes(ranks[chosen], precisions[chosen])
    pool = max(1, *(len(spans) for spans, _ in pairs))
    depths = [depth for depth in DEPTHS if depth < pool] + [pool]
    return Analysis(
        intervals=bootstrap(predictions, truths, recordings),
        tightness=100 * figures["R1@0.7"] / figures["R1@0.5"] if figures["R1@0.5"] else None,
        outcomes=_outcomes(ranks, precisions),
        by_length=by_length,
        oracle_recall={depth: float(100 * np.mean(ranks <= depth)) for depth in depths},
        auroc=auroc(predictions, truths),
        detection={t: detection(predictions, truths, durations, t) for t in SCORE_THRESHOLDS},
    )


def worst_queries(predictions: Sequence[Array], labels: Sequence[Label]) -> list[Miss]:
    """The queries whose first prediction is no hit: by mAP, then IoU, then the surest first."""
    precisions = per_query(predictions, [label.windows for label in labels])["mAP"]
    scored = [
        pair for pair in zip(predictions, labels, strict=True) if len(counted(pair[1].windows))
    ]
    misses = []
    for (spans, label), precision in zip(scored, precisions.tolist(), strict=True):
        truth, first = counted(label.windows), spans.reshape(-1, 3)[:1]
        if (rank := _first_hit(spans, truth)) > 1:
            miss = Miss(
                *(label.qid, label.query, label.vid),
                mAP=precision,
                iou=100 * float(best_iou(first, truth).sum()),
                score=float(first[:, 2].sum()),
                first_hit=int(rank) if rank < np.inf else None,
            )
            misses.append(miss)
    return sorted(misses, key=lambda miss: (miss.mAP, miss.iou, -miss.score))[:WORST]


def bootstrap(
    predictions: Sequence[Array],
    truths: Sequence[Array],
    recordings: Sequence[str] | None = None,
    resamples: int = 2000,
    seed: int = 0,
) -> dict[str, tuple[float, float]]:
    """The 95% percentile interval of each metric.

    Queries on one recording succeed and fail together, so given each query's recording, whole
    recordings are drawn. Otherwise queries are.
    """
    figures = per_query(predictions, truths)
    units = np.arange(len(truths)) if recordings is None else np.asarray(recordings)
    scored = [len(counted(truth)) > 0 for truth in truths]
    _, unit, counts = np.unique(units[scored], return_inverse=True, return_counts=True)
    sums = np.stack([np.bincount(unit, each) for each in figures.values()])  # [metrics, units]

    rng = np.random.default_rng(seed)
    draws = (rng.integers(len(counts), size=len(counts)) for _ in range(resamples))
    means = [sums[:, drawn].sum(axis=1) / counts[drawn].sum() for drawn in draws]
    bounds = np.percentile(means, [2.5, 97.5], axis=0).T.tolist()
    return {name: (low, high) for name, (low, high) in zip(figures, bounds, strict=True)}


def auroc(predictions: Sequence[Array], truths: Sequence[Array]) -> float | None:
    """How often a present sound's top score beats an absent one's; a tie counts half."""
    top = np.array([spans[:, 2].max() if len(spans) else -np.inf for spans in predictions])
    present = np.array([len(truth) > 0 for truth in truths])
    if present.all() or not present.any():
        return None
    absent = np.sort(top[~present])
    beaten = absent.searchsorted(top[present], "left") + absent.searchsorted(top[present], "right")
    return float(100 * beaten.mean() / (2 * len(absent)))


def _first_hit(spans: Array, truth: Array) -> float:
    """Its rank from 1, or infinity."""
    hits = np.flatnonzero(best_iou(spans.reshape(-1, 3), truth) >= HIT_IOU)
    return float(hits[0] + 1) if len(hits) else np.inf


def _outcomes(ranks: Array, precisions: Array) -> Outcomes:
    kinds = (ranks == 1, (ranks > 1) & np.isfinite(ranks), np.isinf(ranks))
    found, ranking, coverage = (float(100 * kind.mean()) for kind in kinds)
    return Outcomes(len(ranks), found, ranking, coverage, float(precisions.mean()))
