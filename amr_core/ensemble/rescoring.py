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
from amr_core.evidence.relevance import HIGHEST, MEANING, Evidence, relative, scaled
from amr_core.runtime.weights import load_weights, save_weights

KINDS = ("spans", "saliency", "curve")


class Rescorer(nn.Module):
    mean: Tensor
    deviation: Tensor
    level_weight: Tensor
    calibration: Tensor  # slope and intercept that turn merit into a probability

    def __init__(
        self,
        features: int,
        width: int = 128,
        sure_level: float = 3,
        sure_fit: float = 100,
        evidence: int = 1,
    ) -> None:
        """The encoder's logit counts up to `sure_level`; the network's, little past `sure_fit`."""
        super().__init__()
        self.config = {"features": features, "width": width, "evidence": evidence}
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
        """The network's logit for each span, plus a share of the encoder's."""
        peak_logit = maxima_between(_level(evidence.curves[MEANING]), *fused.spans[:, :2].T)
        fit = self(torch.from_numpy(span_features(fused, members, evidence))).double().numpy()
        fit -= 0.9 * (fit - self.sure_fit).clip(min=0)
        return fit + float(self.level_weight) * np.minimum(peak_logit, self.sure_level)

    def probabilities(self, merit: Array) -> Array:
        slope, intercept = self.calibration.tolist()
        return expit(slope * merit + intercept)

    def save(self, path: Path) -> None:
        limits = {"sure_level": self.sure_level, "sure_fit": self.sure_fit}
        save_weights(path, "rescorer", self.config | limits, self.state_dict())

    @classmethod
    def load(cls, path: Path) -> "Rescorer":
        return load_weights(path, "rescorer", cls)


def _level(logits: Array) -> Array:
    """Smoothed logits. Among those that reach HIGHEST, contrast with the minute around decides."""
    smooth = rolling_mean(logits, 0.5)
    return smooth + 0.15 * (smooth - HIGHEST + 1).clip(min=0) * (smooth - rolling_mean(smooth, 60))


def span_features(fused: Fused, members: Sequence[Member], evidence: Evidence) -> Array:
    """[spans, features]: agreement, curve contrast and edge evidence."""
    start, end, length = fused.spans[:, 0], fused.spans[:, 1], lengths(fused.spans)
    duration, acoustics = evidence.acoustics.duration, evidence.acoustics
    heads = mean_saliency(members, 0 * evidence.relevance)
    # Means inside, in the outer thirds, and just outside.
    curves = np.vstack(
        [heads, evidence.relevance, evidence.levels, acoustics.select("loudness", "above_floor")]
    )
    near, third = np.clip(length / 4, 0.2, 1), length / 3
    far = np.clip(length, 1, 4)
    froms = np.stack([start, start, end - third, start - near, end, start - far, end])
    tos = np.stack([end, start + third, end, start, end + near, start, end + far])
    share = np.maximum(np.minimum(tos, duration) - np.maximum(froms, 0), 0.05) / (tos - froms)
    means = means_between(curves, froms, tos) / share.clip(max=1)  # [curves, 7, spans]

    # A good span holds a peak of each clause, and no cut or pause.
    clauses = rolling_mean(evidence.clause_logits, 0.5)
    peaks = maxima_between(np.stack([scaled(clauses), relative(clauses)]), start, end)
    margin = np.minimum(third, 0.6)
    changes, rises = acoustics.select(*EDGE_CHANNELS), acoustics.select("rise", "slow_rise")
    within = np.vstack([changes, -heads, heads, -evidence.relevance])
    edges = np.vstack([changes, rises, -rises])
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


def mean_saliency(members: Sequence[Member], default: Array) -> Array:
    """The mean of the heads' curves, [steps]. A head's members share its curve."""
    curves = {id(m.curve): m.curve for m in members if m.kind != "curve" and m.curve is not None}
    return np.mean(list(curves.values()) or [default], axis=0)


def _agreement(fused: Fused, members: Sequence[Member]) -> Array:
    """For each kind: whether it takes part, its share of votes, their scores and their scatter."""
    nothing = np.zeros((1, 3))  # what vote -1 picks
    proposed = np.stack(
        [np.r_[m.spans, nothing][v] for m, v in zip(members, fused.votes.T, strict=True)]
    )
    voted, scores = fused.votes.T >= 0, np.sqrt(proposed[..., 2])  # [members, spans]
    scatter = np.abs(proposed[..., :2] - fused.spans[:, :2]).sum(-1) / lengths(fused.spans) * voted
    rows = []
    for kind in KINDS:
        of_kind = np.array([member.kind == kind for member in members])
        count, votes = max(of_kind.sum(), 1), voted[of_kind].sum(0)
        rows += [np.full(len(votes), of_kind.any()), votes / count, scores[of_kind].sum(0) / count]
        rows += [scores[of_kind].max(0, initial=0), scatter[of_kind].sum(0) / np.maximum(votes, 1)]
    return np.stack(rows)
