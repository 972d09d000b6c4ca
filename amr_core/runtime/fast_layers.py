"""Layers that several networks share, and their faster forms on a CPU.

On any other device, only torch's ordinary operations run.
"""

import math
from collections.abc import Collection
from functools import cache
from itertools import zip_longest
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.runtime.int8 import Int8Linear
from amr_core.runtime.loading import SkipRandomInit

Network = TypeVar("Network", bound=nn.Module)
Activation = tuple[str, list[float], str]  # as oneDNN names it

_LOG2_E = math.log2(math.e)
_MOST_SCORES = 2**20  # a larger block is handed back to the system, and paged in anew each time
_SAFE_SUM = 2.0**112  # bfloat16 reaches 2 ** 127 either way; the values need the rest


def freeze(
    network: Network,
    device: torch.device,
    dtype: torch.dtype | None = None,
    unpacked: Collection[nn.Module] = (),
    int8: bool = False,
) -> Network:
    """Make a network ready for inference, in place. After this it can neither learn nor move.

    `int8` is for float32 networks on an x86 CPU; see `Int8Linear`.
    """
    network.eval().requires_grad_(False).to(device, dtype)
    if device.type == "cpu":
        _pack(network, unpacked, int8)
    return network


def linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    """A linear layer around existing tensors."""
    with SkipRandomInit():  # even on this device a random fill imports sympy, which is slow
        layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    return layer


class MappedLinear(nn.Linear):
    """For weights that stay in their file: oneDNN's product, without the copy that packing is."""

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and _can_pack(x.dtype):
            return torch.ops.mkldnn._linear_pointwise.default(
                x, self.weight, self.bias, "none", [], ""
            )
        return super().forward(x)


class PackedLinear(nn.Module):
    """A linear layer in oneDNN's layout, fused with the activation that follows it."""

    def __init__(self, layer: nn.Linear, activation: Activation | None) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 256)
        self.bias, self.activation = layer.bias.detach(), activation or ("none", [], "")

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(
            x, self.weight, self.bias, *self.activation
        )


@cache
def _can_pack(dtype: torch.dtype) -> bool:
    """The operations are private to torch, so a build or a release may lack or change them."""
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    values = torch.linspace(-1, 1, 64, dtype=dtype).view(8, 8)
    layer = linear(values, values[0])
    try:
        packed = PackedLinear(layer, _activation(nn.GELU()))(values)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return torch.allclose(packed, F.gelu(layer(values)), atol=0.1)


def _pack(network: nn.Module, unpacked: Collection[nn.Module], int8: bool) -> None:
    children = dict(network.named_children())
    for (name, child), following in zip_longest(children.items(), list(children)[1:]):
        if not isinstance(child, nn.Linear):
            _pack(child, unpacked, int8)
        elif int8:
            setattr(network, name, Int8Linear(child))
        elif child.bias is not None and child not in unpacked and _can_pack(child.weight.dtype):
            in_sequence = isinstance(network, nn.Sequential)
            activation = _activation(children.get(following)) if in_sequence else None
            if activation:
                delattr(network, following)
            setattr(network, name, PackedLinear(child, activation))


def _activation(layer: nn.Module | None) -> Activation | None:
    match layer:
        case nn.ReLU():
            return "relu", [], ""
        case nn.PReLU(num_parameters=1):
            return "leaky_relu", [layer.weight.item()], ""
        case nn.GELU():
            return "gelu", [], layer.approximate
    return None


def attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
    """Each is [batch, heads, tokens, width]; `bias` is added to the scores [..., queries, keys]."""
    if q.device.type == "cpu" and q.dtype == torch.bfloat16:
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
        self.padding = (0, 0, 2 * dilation, 2 * dilation)  # wide padding is slow inside oneDNN
        self.channels = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, frames: Tensor) -> Tensor:
        # As a one-row image, [batch, frames, width] is already channels-last: no copy is made.
        mixed = self.time(F.pad(frames, self.padding).mT[:, :, None])[:, :, 0].mT
        return frames + self.channels(mixed + frames)
