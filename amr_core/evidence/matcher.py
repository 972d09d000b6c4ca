"""The matcher: a small network that turns likeness to examples into a relevance curve."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.core.recording import GRID_RATE
from amr_core.core.spans import Array

MATCHER = "matcher.safetensors"
GAIN = 2.0  # the heads learnt on the curves of words, which are this much steeper
_PRIOR = -0.5  # logits; a sound is rarer in users' recordings than in the matcher's training
_AROUND = 19  # seconds that a step is compared with


class Matcher(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int, width: int = 32) -> None:
        super().__init__()
        self.config = {"channels": channels, "width": width}
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("deviation", torch.ones(channels))
        self.first = nn.Sequential(nn.Linear(channels, 48), nn.ReLU(), nn.Linear(48, width))
        self.local = nn.ModuleList(nn.Linear(3 * width, width) for _ in range(3))
        self.around = nn.Linear(2 * width, width)
        self.last = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, channels: Tensor) -> Tensor:
        """[batch, steps, channels] to logits [batch, steps]."""
        x, steps = self.first((channels - self.mean) / self.deviation), channels.shape[1]
        for layer, reach in zip(self.local, (1, 3, 8), strict=True):
            padded = F.pad(x, (0, 0, reach, reach))
            x = x + layer(torch.cat([padded[:, :steps], x, padded[:, -steps:]], dim=2)).relu()
        seconds = F.pad(x, (0, 0, 0, -steps % GRID_RATE)).unflatten(1, (-1, GRID_RATE)).mean(2).mT
        top = F.max_pool1d(seconds, _AROUND, 1, _AROUND // 2)
        mean = F.avg_pool1d(seconds, _AROUND, 1, _AROUND // 2, count_include_pad=False)
        around = self.around(torch.cat([top, mean], dim=1).mT)
        return self.last(x + around.repeat_interleave(GRID_RATE, 1)[:, :steps])[..., 0] - 3

    @torch.inference_mode()
    def curve(self, channels: Tensor) -> Array:
        """[steps, channels] to the logits [steps] that the ensemble reads."""
        return GAIN * (self(channels[None])[0].numpy() + _PRIOR)
