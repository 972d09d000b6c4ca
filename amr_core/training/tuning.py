"""What comes after the heads: the rescorer, pruning, and calibration of scores."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from amr_core.core.results import Member
from amr_core.core.spans import Array, iou
from amr_core.ensemble.finishing import disjoint
from amr_core.ensemble.members import Ensemble
from amr_core.ensemble.rescoring import KINDS, Rescorer, span_features
from amr_core.evaluation.metrics import score
from amr_core.evaluation.pruning import fused_score, prune
from amr_core.formats.predictions import ranked_spans
from amr_core.training.corpus import Example
from amr_core.training.heads.sampling import by_recording, varied
from amr_core.training.loop import fit
from amr_core.training.recipe import Rescoring

log = logging.getLogger(__name__)

Candidates = tuple[Tensor, Tensor]  # a query's fused spans: features [n, features], and true IoU
MOST_CANDIDATES = 64
SLACK = 0.3  # points of mAP that a smaller ensemble may lose
HIT = 0.5  # the IoU with a true window at which a moment counts as a match


def quality(spans: Array, example: Example) -> Array:
    return iou(spans, example.windows).max(1, initial=0)


def candidate_lists(
    ensemble: Ensemble, examples: Sequence[Example], recipe: Rescoring
) -> list[Candidates]:
    companions = by_recording(examples)
    lists = [
        _candidates(ensemble, example, companions[example.recording], recipe.curve_changes, seed)
        for seed, example in enumerate(tqdm([*examples] * recipe.passes, "Fusing", disable=None))
    ]
    return [candidates for candidates in lists if candidates]


def _candidates(
    ensemble: Ensemble, example: Example, companions: list[Example], changes: float, seed: int
) -> Candidates | None:
    rng = np.random.default_rng(seed)
    reading = varied(example, companions, changes, rng)
    members = ensemble.members(reading)
    # Members come and go, by pruning and on the page; the rescorer must not mind.
    if rng.random() < 0.5:
        odds = {kind: rng.choice([0, 0.5, 1], p=[0.15, 0.5, 0.35]) for kind in KINDS}
        members = tuple(member for member in members if rng.random() < odds[member.kind]) or members
    fused = ensemble.fuse(members)
    if len(fused.spans) == 0:
        return None
    rows = np.arange(len(fused.spans))
    rng.shuffle(rows[MOST_CANDIDATES // 2 :])  # the leaders, and a sample of the rest
    rows = rows[:MOST_CANDIDATES]
    features = torch.from_numpy(span_features(fused, members, reading.evidence)[rows]).half()
    return features, torch.from_numpy(quality(fused.spans[rows], example)).float()


def train_rescorer(
    lists: Sequence[Candidates], recipe: Rescoring, start: Rescorer | None, folder: Path
) -> Rescorer:
    torch.manual_seed(0)
    rescorer = start or Rescorer(lists[0][0].shape[1])
    if not start:
        sample = torch.cat([features for features, _ in lists[:: 1 + len(lists) // 2000]]).float()
        rescorer.mean, rescorer.deviation = sample.mean(0), sample.std(0, correction=0) + 0.05

    def losses(indices: np.ndarray, _: Generator) -> dict[str, Tensor]:
        features = pad_sequence([lists[i][0] for i in indices], batch_first=True).float()
        overlaps = pad_sequence([lists[i][1] for i in indices], batch_first=True, padding_value=-1)
        # A few thousand queries are soon learnt by heart, unless each hides some of its features.
        kept = F.dropout(torch.ones_like(features[:, :1]), 0.3)
        logits, real = rescorer(rescorer.mean.lerp(features, kept)), overlaps >= 0
        target = ((overlaps - 0.5) / 0.35).clamp(0, 1)
        # Scores must compare across queries, and within one the best fit must come first.
        share = F.normalize(target**2, p=1, dim=1)
        ranks = logits.masked_fill(~real, -1e4).log_softmax(1)
        return {
            "match": 10 * F.binary_cross_entropy_with_logits(logits[real], target[real]),
            "rank": -0.5 * (share * ranks).sum(1).mean(),
        }

    fit(rescorer, losses, len(lists), recipe, 0, folder)
    rescorer.level_weight = torch.tensor(recipe.level_weight)
    rescorer.sure_level, rescorer.sure_fit = recipe.sure_level, recipe.sure_fit
    return rescorer


def survivors(
    ensemble: Ensemble,
    examples: Sequence[Example],
    proposed: Sequence[Sequence[Member]],
    most_heads: int | None,
) -> set[str]:
    """The leave-one-out sweep says who goes next; the finished moments say when to stop.

    The sweep scores plain fusion, which a weak member's odd spans only harm. The rescorer may
    find a use for them.
    """
    specs, truths = ensemble.manifest.members, [example.windows for example in examples]
    spans = {spec.name: [own[i].spans for own in proposed] for i, spec in enumerate(specs)}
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
        predictions = []
        for example, everyone in zip(examples, proposed, strict=True):
            members = [member for member in everyone if member.name in names]
            moments = ensemble._moments(ensemble.fuse(members), members, example.reading)
            predictions.append(ranked_spans(moments, example.recording))
        figure = score(predictions, truths)["mAP"]
        log.info("With %d members, mAP is %.2f on the tuning data.", len(names), figure)
        return figure

    figures = list(map(mean_average_precision, options))
    good = (names for names, x in zip(options, figures, strict=True) if x >= max(figures) - SLACK)
    return min(good, key=len)


def calibrate(
    ensemble: Ensemble, examples: Sequence[Example], proposed: Sequence[Sequence[Member]]
) -> float:
    """Fit the rescorer's scores to the share of shown moments that match; return a threshold.

    The threshold is as high as it can be while it shows nine in ten of the right first answers.
    """
    rescorer = ensemble.rescorer
    assert rescorer is not None
    logits, hits = [], []
    for example, members in zip(examples, proposed, strict=True):
        fused = ensemble.fuse(members)
        if len(fused.spans):
            merit = rescorer.merit(fused, members, example.reading.evidence)
            rows = disjoint(np.column_stack([fused.spans[:, :2], merit]))[0]
            logits.append(merit[rows])
            hits.append(quality(fused.spans[rows], example) >= HIT)
        else:
            logits.append(np.full(1, -20.0))
            hits.append(np.zeros(1, bool))
    x, sign = np.concatenate(logits), 1 - 2 * np.concatenate(hits)

    def surprise(line: Array) -> float:
        prior = 0.5 * (line[0] - 1) ** 2 + 0.1 * line[1] ** 2  # keeps a handful of labels sane
        return np.logaddexp(0, sign * (line[0] * x + line[1])).sum() + prior

    slope, intercept = minimize(surprise, [1, 0], bounds=[(0.1, 10), (None, None)]).x
    rescorer.calibration = torch.tensor([slope, intercept]).float()

    tops = rescorer.probabilities(np.array([own[0] for own in logits]))
    right = np.array([own[0] for own in hits])
    return round(float(np.quantile(tops[right], 0.1)), 2) if right.any() else 0.5
