"""Training the rescorer on the fused spans of an ensemble."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from amr_core.core.spans import best_iou, lengths, seconds_inside
from amr_core.ensemble.members import Ensemble
from amr_core.ensemble.rescoring import KINDS, Rescorer, span_features
from amr_core.evidence.relevance import EVIDENCE_VERSION
from amr_core.training.corpus import LabelledQuery
from amr_core.training.heads.sampling import augmented, group_by_recording
from amr_core.training.loop import fit
from amr_core.training.recipe import Rescoring

# A query's fused spans: features [n, features], and [n, 2]: each one's IoU with the truth and the
# share of it that lies within the truth.
Candidates = tuple[Tensor, Tensor]
SPANS_PER_QUERY = 48


def candidate_lists(
    ensemble: Ensemble, examples: Sequence[LabelledQuery], recipe: Rescoring
) -> list[Candidates]:
    groups = group_by_recording(examples)
    lists = [
        _candidates(ensemble, example, groups[example.recording], recipe.curve_changes, seed)
        for seed, example in enumerate(tqdm([*examples] * recipe.passes, "Fusing", disable=None))
    ]
    return [candidates for candidates in lists if candidates]


def _candidates(
    ensemble: Ensemble,
    example: LabelledQuery,
    same_recording: list[LabelledQuery],
    changes: float,
    seed: int,
) -> Candidates | None:
    rng = np.random.default_rng(seed)
    reading = augmented(example, same_recording, changes, rng)
    members = ensemble.members(reading)
    # Pruning and the page's switches remove members, so training does too.
    if rng.random() < 0.5:
        odds = {kind: rng.choice([0, 0.5, 1], p=[0.15, 0.5, 0.35]) for kind in KINDS}
        members = tuple(member for member in members if rng.random() < odds[member.kind]) or members
    fused = ensemble.fuse(members)
    if len(fused.spans) == 0:
        return None
    rows = np.arange(len(fused.spans))
    rng.shuffle(rows[SPANS_PER_QUERY // 2 :])  # the leaders, and a sample of the rest
    rows = rows[:SPANS_PER_QUERY]
    features, spans = span_features(fused, members, reading.evidence)[rows], fused.spans[rows]
    inside = seconds_inside(spans, example.windows) / lengths(spans)
    truth = np.stack([best_iou(spans, example.windows), inside], axis=1)
    return torch.from_numpy(features).half(), torch.from_numpy(truth).float()


def train_rescorer(
    lists: Sequence[Candidates], recipe: Rescoring, start: Rescorer | None, folder: Path
) -> Rescorer:
    torch.manual_seed(0)
    rescorer = start or Rescorer(lists[0][0].shape[1], evidence=EVIDENCE_VERSION)
    if not start:
        sample = torch.cat([features for features, _ in lists[:: 1 + len(lists) // 2000]]).float()
        rescorer.mean, rescorer.deviation = sample.mean(0), sample.std(0, correction=0) + 0.05

    def losses(indices: np.ndarray, _: Generator) -> dict[str, Tensor]:
        features = pad_sequence([lists[i][0] for i in indices], batch_first=True).float()
        truth = pad_sequence([lists[i][1] for i in indices], batch_first=True, padding_value=-1)
        overlap, inside = truth.unbind(-1)
        # A few thousand queries are soon memorised, unless each hides some of its features.
        kept = F.dropout(torch.ones_like(features[:, :1]), recipe.dropout)
        logits, real = rescorer(rescorer.mean.lerp(features, kept)), overlap >= 0
        # A span scores for fitting a true window, and also for holding the sound at all: else a
        # lasting sound with no clear edges would get no match.
        fits = ((overlap - 0.4) / 0.45).clamp(0, 1)
        target = fits.lerp(((inside - 0.3) / 0.4).clamp(0, 1), recipe.presence_weight)
        # Scores must compare across queries, and within one the best fit must come first.
        share = F.normalize(fits**3, p=1, dim=1)
        ranks = logits.masked_fill(~real, -1e4).log_softmax(1)
        return {
            "match": 10 * F.binary_cross_entropy_with_logits(logits[real], target[real]),
            "rank": -0.5 * (share * ranks).sum(1).mean(),
        }

    fit(rescorer, losses, len(lists), recipe, 0, folder)
    if recipe.level_weight is not None:
        rescorer.level_weight = torch.tensor(recipe.level_weight)
    rescorer.sure_level = recipe.sure_level or rescorer.sure_level
    rescorer.sure_fit = recipe.sure_fit or rescorer.sure_fit
    return rescorer
