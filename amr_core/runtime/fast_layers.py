"""Layers that several networks share, in the form that is fastest on each device."""

import math
from collections.abc import Collection
from itertools import zip_longest

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_NOTHING: tuple[str, list[float], str] = "none", [], ""
_LOG2_E = math.log2(math.e)
_MOST_SCORES = 2**20  # a larger block is handed back to the system, and paged in anew each time
_SAFE_SUM = 2.0**100  # bfloat16 reaches 2 ** 127 either way


class Dense(nn.Module):
    """A frozen linear layer and what follows it. On a CPU, oneDNN packs the one and fuses both."""

    def __init__(
        self, weight: Tensor, bias: Tensor, dtype: torch.dtype, then: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.weight, self.bias, self.then = weight.detach().to(dtype), bias.detach().to(dtype), then
        self.fused = None
        if weight.is_cpu and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 256)
            self.fused = _post_operation(then) or _NOTHING

    def forward(self, x: Tensor) -> Tensor:
        if self.fused:
            return torch.ops.mkldnn._linear_pointwise.default(
                x, self.weight, self.bias, *self.fused
            )
        x = F.linear(x, self.weight, self.bias)
        return self.then(x) if self.then else x


def _post_operation(activation: nn.Module | None) -> tuple[str, list[float], str] | None:
    """An activation as oneDNN names it."""
    match activation:
        case nn.ReLU():
            return "relu", [], ""
        case nn.PReLU(num_parameters=1):
            return "leaky_relu", [activation.weight.item()], ""
        case nn.GELU():
            return "gelu", [], activation.approximate
    return None


def freeze(network: nn.Module, spare: Collection[nn.Module] = ()) -> None:
    """Swap linear layers for `Dense`. The network can then neither learn nor move."""
    children = dict(network.named_children())
    for (name, child), later in zip_longest(children.items(), list(children)[1:]):
        if isinstance(child, nn.Linear) and child.bias is not None and child not in spare:
            then = children.get(later) if isinstance(network, nn.Sequential) else None
            if _post_operation(then):
                delattr(network, later)
            else:
                then = None
            setattr(network, name, Dense(child.weight, child.bias, child.weight.dtype, then))
        else:
            freeze(child, spare)


def attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
    """Parts [batch, heads, tokens, width]; `bias` is added to the scores [..., queries, keys]."""
    if q.is_cpu and q.dtype == torch.bfloat16:
        if bias is None and q.shape[1] > 1 and q[..., 0].numel() * k.shape[2] > _MOST_SCORES:
            halves = zip(q.chunk(2, 1), k.chunk(2, 1), v.chunk(2, 1), strict=True)
            return torch.cat([attention(*half) for half in halves], 1)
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
