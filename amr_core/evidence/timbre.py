"""The timbre network: a vector for each step of the spectrogram, close for takes of one sound.

An encoder's frames keep what words can say of a sound. These vectors keep more of the rest, and
are the same under every encoder.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.core.recording import BANDS, GRID_RATE, LEVEL_RATE
from amr_core.runtime.fast_layers import ConvBlock

TIMBRE = "timbre.safetensors"
FINE = LEVEL_RATE // GRID_RATE  # steps of the spectrogram in one of the grid


def root_amplitude(decibels: Tensor) -> Tensor:
    """Under this power law a gain is a factor, which correlation ignores."""
    return (decibels * (math.log(10) / 40)).exp()


class _Convolution(nn.Module):
    """Over [batch, channels, steps, bands]. Its weight is a matrix, so that Muon can train it."""

    def __init__(self, inputs: int, outputs: int, steps: int, bands: int, stride: int) -> None:
        super().__init__()
        self.shape, self.stride = (outputs, steps, bands, inputs), (1, stride)
        self.padding = steps // 2, (bands - stride) // 2
        size = steps * bands * inputs
        self.weight = nn.Parameter(torch.randn(outputs, size) * (2 / size) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.view(self.shape).permute(0, 3, 1, 2)
        return F.conv2d(x, weight, self.bias, self.stride, self.padding).relu_()


class TimbreNetwork(nn.Module):
    def __init__(self, width: int = 160, outputs: int = 128) -> None:
        super().__init__()
        self.config = {"width": width, "outputs": outputs}
        self.bands = nn.Sequential(
            _Convolution(2 * FINE, 32, 1, 6, 2),
            _Convolution(32, 64, 3, 4, 2),
            _Convolution(64, 64, 1, 3, 1),
        )
        self.steps = nn.Sequential(
            nn.Linear(64 * BANDS // 4, width),
            ConvBlock(width, 1),
            ConvBlock(width, 2),
            nn.LayerNorm(width),
        )
        self.direction, self.length = nn.Linear(width, outputs), nn.Linear(width, 1)

    def forward(self, bands: Tensor, floor: Tensor) -> Tensor:
        """In dB, [batch, steps, FINE, BANDS] and [batch, steps, BANDS], to [batch, steps, outputs].

        A stretch is described by the sum of its vectors, so the telling steps have longer ones.
        """
        top = F.max_pool1d(bands.amax((2, 3)), 11, 1, 5)[..., None, None]
        bands, floor = (bands - top).clamp(min=-60), floor[:, :, None] + 3 - top
        above = (root_amplitude(bands) - root_amplitude(floor)).clamp(min=0)
        x = torch.cat([4 * above, bands / 20 + 1.5], dim=2).to(self.length.bias.dtype)
        x = self.bands(x.transpose(1, 2).contiguous(memory_format=torch.channels_last))
        x = self.steps(x.permute(0, 2, 3, 1).flatten(2))
        return self.direction(x) * self.length(x).sigmoid()
