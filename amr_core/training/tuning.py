"""Pruning an ensemble and calibrating its scores, on data that it has not learnt from."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import logit

from amr_core.core.results import Result
from amr_core.core.spans import Array
from amr_core.ensemble.members import Ensemble
from amr_core.evaluation.detection import detection, is_right
from amr_core.evaluation.metrics import score
from amr_core.evaluation.pruning import fused_score, prune
from amr_core.formats.predictions import ranked_spans

log = logging.getLogger(__name__)

SLACK = 0.3  # points of mAP that a smaller ensemble may lose
MATCH = 0.5  # the threshold of calibrated scores: more likely right than wrong


def survivors(
    ensemble: Ensemble, results: Sequence[Result], truths: Sequence[Array], most_heads: int | None
) -> set[str]:
    """The members that are left by the paper's sweep, stopped where the rescored mAP is best.

    The sweep judges plain fusion, which gains by dropping the weaker members. The rescorer may
    find a use for them.
    """
    specs = ensemble.manifest.members
    present = [row for row, truth in enumerate(truths) if len(truth) and results[row].reading]
    results, truths = [results[row] for row in present], [truths[row] for row in present]
    spans = {s.name: [result.members[i].spans for result in results] for i, s in enumerate(specs)}
    weights = {spec.name: spec.weight for spec in specs}
    threshold, heads = ensemble.manifest.fusion_iou, ensemble.manifest.heads

    def without(gone: str | None) -> list[str]:
        return [s.name for s in specs if not s.head or (s.head in heads and s.head != gone)]

    def worth_without(head: str) -> float:
        return fused_score(spans, weights, truths, threshold, without(head))["mAP"]

    while most_heads and len(heads) > most_heads:  # a query's time goes by heads, not by members
        heads.remove(max(heads, key=worth_without))
    sweep = prune({name: spans[name] for name in without(None)}, weights, truths, threshold)
    options = [set(without(None))]
    for step in sweep.history:
        if step.dropped:
            options.append(options[-1] - set(step.dropped))

    def mean_average_precision(names: set[str]) -> float:
        recombined = [ensemble.recombine(result, weights.keys() - names) for result in results]
        figure = score([*map(ranked_spans, recombined)], truths)["mAP"]
        log.info("With %d members, mAP is %.2f on the tuning data.", len(names), figure)
        return figure

    figures = list(map(mean_average_precision, options))
    good = (names for names, x in zip(options, figures, strict=True) if x >= max(figures) - SLACK)
    return min(good, key=len)


def calibrate(ensemble: Ensemble, results: Sequence[Result], truths: Sequence[Array]) -> None:
    """Fit the rescorer's scores to the share of the results' candidates that are right.

    Queries for absent sounds count as much in all as those for present ones: labels hold few of
    them, but users often ask for what is not there.
    """
    assert ensemble.rescorer is not None
    found = [*map(ranked_spans, results)]
    logits = logit(np.concatenate(found)[:, 2].clip(1e-6, 1 - 1e-6))
    sign = 1 - 2 * np.concatenate(list(map(is_right, found, truths)))
    absent = np.array([len(truth) == 0 for truth in truths])
    weights = np.where(absent, np.clip((~absent).sum() / max(absent.sum(), 1), 1, 4), 1)
    slope, intercept = logistic_line(logits, sign, np.repeat(weights, list(map(len, found))))
    before = ensemble.rescorer.calibration
    ensemble.rescorer.calibration = float(slope) * before + torch.tensor([0, intercept]).float()


def logistic_line(logits: Array, sign: Array, weights: Array) -> Array:
    """The slope and intercept that calibrate `logits`. `sign` is 1 where wrong and -1 where right.

    Most candidates are plainly wrong, and must not decide the fit near the threshold. They are
    left out, but only for as long as the fitted line agrees that they are plainly wrong.
    """
    line, used = np.array([1.0, 0.0]), np.zeros(len(logits), bool)

    def nll(line: Array) -> float:
        prior = 0.5 * (line[0] - 1) ** 2 + 0.1 * line[1] ** 2  # for when labels are few
        return (weights * used) @ np.logaddexp(0, sign * (line[0] * logits + line[1])) + prior

    while (more := ~used & (line[0] * logits + line[1] > -3)).any():
        used |= more
        line = minimize(nll, [1, 0], bounds=[(0.1, 10), (None, None)]).x
    return line


def report(name: str, results: Sequence[Result], truths: Sequence[Array], threshold: float) -> None:
    durations = [result.recording.duration for result in results]
    found = detection([*map(ranked_spans, results)], truths, durations, threshold)
    log.info(
        "%s: %d matches, %.0f%% of them right; %.0f%% of labels found; %.1f false matches an hour.",
        *(name, found.matches, found.precision or 0, found.recall or 0, found.false_per_hour),
    )
