"""The verifier: how likely each span that the ensemble found is to be the examples' sound.

The matcher sees a second or two at a time, and the rescorer only curves. The verifier compares a
whole span with the examples, and its output is the score of a moment.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.core.curves import maxima_between, means_between
from amr_core.core.recording import GRID_RATE
from amr_core.core.spans import Array, lengths
from amr_core.evidence.foreground import Foreground
from amr_core.evidence.likeness import Template, stretch

VERIFIER = "verifier.safetensors"


class Verifier(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, features: int, width: int = 32) -> None:
        super().__init__()
        self.config = {"features": features, "width": width}
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("deviation", torch.ones(features))
        self.direct = nn.Linear(features, 1)
        self.layers = nn.Sequential(
            nn.Linear(features, width), nn.Tanh(), nn.Dropout(0.2), nn.Linear(width, 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        """[spans, features] to logits [spans]."""
        x = ((features - self.mean) / self.deviation).clamp(-6, 6)
        return (self.direct(x) + self.layers(x))[:, 0] - 3


def likeness_features(template: Template, around: Foreground, spans: Array) -> Tensor:
    """[spans, features]: each span's vectors and length against the examples'."""
    parts = []
    for start, end in spans[:, :2].tolist():
        steps = stretch(start, end, GRID_RATE, len(around.snr))
        rows = stretch(start, end, around.frame_rate, len(around.distinct))
        frames = around.activity[rows] @ around.distinct[rows].float()
        parts.append((frames, around.timbre[steps].float().sum(0), around.snr[steps].mean(0)))
    frames, timbre, snr = map(torch.stack, zip(*parts, strict=True))
    seconds = torch.from_numpy(lengths(spans)).float().clamp(0.1, 12).log()
    longer = seconds - template.log_seconds
    columns = [
        *template.frames.cosines(F.normalize(frames, dim=1)),
        *template.timbre.cosines(F.normalize(timbre, dim=1)),
        (snr @ template.weights / template.weights.sum() / 5).log1p(),
        *(seconds, longer, longer.abs()),
    ]
    return torch.cat([torch.stack(columns, 1), template.figures(around).expand(len(spans), -1)], 1)


def curve_features(logits: Array, spans: Array) -> Tensor:
    """[spans, features], from the matcher's curve [steps] and the ensemble's spans [n, 3]."""
    start, end, score = spans.T
    logits = logits.clip(-12, 8)
    columns = [
        means_between(logits, start, end),
        maxima_between(logits, start, end),
        maxima_between(logits, start - 12, end + 12),
        np.log((score + 0.01) / (1.01 - score)),
    ]
    return torch.from_numpy(np.stack(columns, axis=1)).float()
