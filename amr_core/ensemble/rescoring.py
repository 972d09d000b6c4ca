"""A small network that predicts how well each fused span matches a true moment.

It reads summaries over kinds of member, never a member by name, so it keeps working when members
are pruned or switched off.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from amr_core.core.curves import maxima_between, means_between, rolling_mean
from amr_core.core.results import Member
from amr_core.core.spans import Array, lengths
from amr_core.ensemble.fusion import Fused
from amr_core.evidence.acoustics import EDGE_CHANNELS
from amr_core.evidence.relevance import HIGHEST, Evidence, relative
from amr_core.runtime.weights import load_weights, save_weights

KINDS = ("spans", "saliency", "curve")


class Rescorer(nn.Module):
    mean: Tensor
    deviation: Tensor
    level_weight: Tensor
    calibration: Tensor  # slope and intercept that turn merit into P(IoU >= 0.5)

    def __init__(
        self, features: int, width: int = 128, sure_level: float = 3, sure_fit: float = 100
    ) -> None:
        """The encoder's logit counts up to `sure_level`; the network's, little past `sure_fit`."""
        super().__init__()
        self.config = {"features": features, "width": width}
        self.sure_level, self.sure_fit = sure_level, sure_fit
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("deviation", torch.ones(features))
        self.register_buffer("level_weight", torch.zeros(()))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))
        self.layers = nn.Sequential(
            *(nn.Linear(features, width), nn.GELU(), nn.Dropout(0.1)),
            *(nn.Linear(width, width // 2), nn.GELU(), nn.Linear(width // 2, 1)),
        )

    def forward(self, features: Tensor) -> Tensor:
        """[..., features] to logits [...]."""
        return self.layers(((features - self.mean) / self.deviation).clamp(-8, 8))[..., 0]

    @torch.inference_mode()
    def merit(self, fused: Fused, members: Sequence[Member], evidence: Evidence) -> Array:
        """The network's logit for each span, plus a share of the encoder's own.

        Training on shifted curves teaches the network to distrust their level, which is the best
        sign of whether a sound is there at all.
        """
        heard = maxima_between(level(evidence.curves), *fused.spans[:, :2].T)
        fit = self(torch.from_numpy(describe(fused, members, evidence))).double().numpy()
        fit -= 0.9 * (fit - self.sure_fit).clip(min=0)
        return fit + float(self.level_weight) * np.minimum(heard, self.sure_level)

    def probabilities(self, merit: Array) -> Array:
        slope, intercept = self.calibration.tolist()
        return expit(slope * merit + intercept)

    def save(self, path: Path) -> None:
        limits = {"sure_level": self.sure_level, "sure_fit": self.sure_fit}
        save_weights(path, "rescorer", self.config | limits, self.state_dict())

    @classmethod
    def load(cls, path: Path) -> "Rescorer":
        return load_weights(path, "rescorer", cls)


def level(curves: Array) -> Array:
    """How clearly the encoder hears the query at each step, as a logit.

    Logits stop at HIGHEST. Of the sounds that reach it, those that stand out most come first.
    """
    heard = rolling_mean(curves[0], 0.5)
    return heard + 0.15 * (heard - HIGHEST + 1).clip(min=0) * (heard - rolling_mean(heard, 60))


def describe(fused: Fused, members: Sequence[Member], evidence: Evidence) -> Array:
    """[spans, features]: agreement, curve contrast and edge evidence."""
    start, end, length = fused.spans[:, 0], fused.spans[:, 1], lengths(fused.spans)
    duration, acoustics = evidence.acoustics.duration, evidence.acoustics.channels
    saliency = {id(m.curve): m.curve for m in members if m.kind != "curve" and m.curve is not None}
    heads = np.mean(list(saliency.values()) or [0 * evidence.relevance], axis=0)

    # Means inside, in the outer thirds, and just outside.
    curves = np.vstack([heads, evidence.relevance, evidence.levels, acoustics[:2]])
    near, third = np.clip(length / 4, 0.2, 1), length / 3
    far = np.clip(length, 1, 4)
    froms = np.stack([start, start, end - third, start - near, end, start - far, end])
    tos = np.stack([end, start + third, end, start, end + near, start, end + far])
    heard = np.maximum(np.minimum(tos, duration) - np.maximum(froms, 0), 0.05) / (tos - froms)
    means = means_between(curves, froms, tos) / heard.clip(max=1)  # [curves, 7, spans]

    # Each clause should be heard somewhere inside; nothing like a cut or a pause should be.
    clauses = rolling_mean(evidence.clause_logits, 0.5)
    peaks = maxima_between(np.stack([clauses / 5 + 0.6, relative(clauses)]), start, end)
    margin = np.minimum(third, 0.6)
    within = np.vstack([acoustics[EDGE_CHANNELS], -heads, heads, -evidence.relevance])
    edges = np.vstack([acoustics[EDGE_CHANNELS], acoustics[2:4], -acoustics[2:4]])
    parts = [
        means.reshape(-1, len(start)),
        *(peaks.min(1), peaks.mean(1), peaks.max(1)),
        maxima_between(within, start + margin, end - margin),
        *(maxima_between(edges, at - 0.1, at + 0.2) for at in (start, end)),
        np.log([length, 0.2 + np.minimum(start, 2), 0.2 + np.clip(duration - end, 0, 2)]),
        np.tile(np.r_[evidence.grammar, evidence.acoustics["brevity"][0]][:, None], len(start)),
        _agreement(fused, members),
    ]
    return np.concatenate(parts, dtype=np.float32).T


def _agreement(fused: Fused, members: Sequence[Member]) -> Array:
    """For each kind: whether it takes part, its share of votes, their scores and their scatter."""
    nothing = np.zeros((1, 3))  # what vote -1 picks
    cast = np.stack(
        [np.r_[m.spans, nothing][v] for m, v in zip(members, fused.votes.T, strict=True)]
    )
    voted, scores = fused.votes.T >= 0, np.sqrt(cast[..., 2])  # [members, spans]
    scatter = np.abs(cast[..., :2] - fused.spans[:, :2]).sum(-1) / lengths(fused.spans) * voted
    rows = []
    for kind in KINDS:
        own = np.array([member.kind == kind for member in members])
        count, votes = max(own.sum(), 1), voted[own].sum(0)
        rows += [np.full(len(votes), own.any()), votes / count, scores[own].sum(0) / count]
        rows += [scores[own].max(0, initial=0), scatter[own].sum(0) / np.maximum(votes, 1)]
    return np.stack(rows)
