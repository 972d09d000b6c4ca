"""Layers that several networks share, in the form that is fastest on each device."""

import math
from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LOG2_E = math.log2(math.e)
_SAFE_SUM = 2.0**100  # bfloat16 reaches 2 ** 127 either way


class Dense(nn.Module):
    """A frozen linear layer. On a CPU, oneDNN packs its weight once and fuses the GELU."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight, self.bias = weight.detach().to(dtype), bias.detach().to(dtype)
        self.packed = weight.is_cpu and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        if self.packed:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 256)

    def forward(self, x: Tensor, gelu: bool = False) -> Tensor:
        if self.packed:
            then, variant = ("gelu", "none") if gelu else ("none", "")  # the exact GELU, not tanh
            product = torch.ops.mkldnn._linear_pointwise.default
            return product(x, self.weight, self.bias, then, [], variant)
        x = F.linear(x, self.weight, self.bias)
        return F.gelu(x) if gelu else x


def freeze(network: nn.Module, spare: Collection[nn.Module] = ()) -> None:
    """Swap linear layers for `Dense`. The network can then neither learn nor move."""
    for name, child in network.named_children():
        if isinstance(child, nn.Linear) and child.bias is not None and child not in spare:
            setattr(network, name, Dense(child.weight, child.bias, child.weight.dtype))
        else:
            freeze(child, spare)


def attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
    """Parts [batch, heads, tokens, width]; `bias` is added to the scores [..., queries, keys]."""
    if q.is_cpu and q.dtype == torch.bfloat16:
        # Here plain products are three times as fast as the fused kernel. Softmax spends half its
        # time on guarding against overflow, which is cheaper to detect afterwards.
        scaled = (q * (_LOG2_E * q.shape[-1] ** -0.5)).contiguous()
        scores = scaled @ k.contiguous().mT
        if bias is not None:
            scores.add_(bias, alpha=_LOG2_E)
        total = scores.exp2_().sum(-1, keepdim=True)
        if total.min() > 1 / _SAFE_SUM and total.max() < _SAFE_SUM:
            return (scores @ v) / total
    return F.scaled_dot_product_attention(q, k, v, bias)


class ConvBlock(nn.Module):
    """Mixes each channel over time, then each frame over channels."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.time = nn.Conv2d(width, width, (1, 5), dilation=(1, dilation), groups=width)
        self.padding = (0, 0, 2 * dilation, 2 * dilation)  # oneDNN's own is slow when it is wide
        self.channels = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, frames: Tensor) -> Tensor:
        # As a one-row image, [batch, frames, width] is already channels-last: no copy is made.
        mixed = self.time(F.pad(frames, self.padding).mT[:, :, None])[:, :, 0].mT
        return frames + self.channels(mixed + frames)
