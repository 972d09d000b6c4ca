"""A linear layer that multiplies 8-bit integers, for x86 CPUs that have no bfloat16.

The operators are oneDNN's, and private to torch. They need
none of its deprecated quantised tensors.
"""

from functools import cache

import torch
from torch import Tensor, nn

_ZERO = 128  # oneDNN has fast kernels only for unsigned inputs
_MEAN_TOKENS = 16


class Int8Linear(nn.Module):
    """On float32 [windows, tokens, width]. No window's output depends on another window.

    A transformer's tokens share a few channels that are tens of times the size of the rest, and
    would use up the 8 bits. So what a window's tokens share is multiplied in floats, and the rest
    of each token is rounded on a scale of its own. Nothing is calibrated, and nothing is clipped.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach()
        largest = weight.abs().amax(1)
        if saturates():  # two neighbours, times 255, must stay below 2 ** 15
            largest = largest.maximum((weight[:, ::2] + weight[:, 1::2]).abs_().amax(1))
        scale = largest.clamp(min=1e-30) / 127
        self.product = _Product((weight / scale[:, None]).round_(), scale)
        self.weight, self.bias = weight.bfloat16(), layer.bias.detach()
        self.offset = torch.full([layer.in_features], _ZERO + 0.5)

    def forward(self, x: Tensor) -> Tensor:
        shared = x[:, :: x.shape[1] // _MEAN_TOKENS | 1].mean(1).bfloat16()
        bias = self.bias + torch.stack([self.weight.mv(row) for row in shared])
        rest = x - shared[:, None].float()
        largest = torch.maximum(rest.amax(2, keepdim=True), -rest.amin(2, keepdim=True))
        step = largest.clamp_(min=1e-30) / 127
        levels = torch.addcmul(self.offset, rest, step.reciprocal(), out=rest)
        y = self.product(levels.short().byte())  # the direct conversion has no vector code
        return torch.addcmul(bias[:, None], y, step, out=y)


class _Product:
    """Bytes, less _ZERO, times whole weights [outputs, inputs] that have a scale for each row."""

    def __init__(self, integers: Tensor, scale: Tensor) -> None:
        packed = torch.ops.onednn.qlinear_prepack(integers.to(torch.int8), None)
        zeros = torch.zeros(len(scale), dtype=torch.long)
        self.weights = packed, scale, zeros, -_ZERO * scale * integers.sum(1)

    def __call__(self, levels: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise.default(
            levels, 1.0, 0, *self.weights, 1.0, 0, torch.float32, "none", [], ""
        )


@cache
def saturates() -> bool:
    """Without VNNI instructions, x86 adds each pair of products in 16 bits."""
    product = _Product(torch.full([64, 64], 127.0), torch.ones(64))
    sums = product(torch.full([64, 64], 255, dtype=torch.uint8))
    return bool((sums != 64 * 127 * (255 - _ZERO)).any())
