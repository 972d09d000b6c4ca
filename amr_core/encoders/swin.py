"""A faster forward pass for the Swin stages of transformers' CLAP audio encoder."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SIDE = 8  # attention stays within tiles of SIDE x SIDE tokens
TILE = SIDE * SIDE


class Dense:
    """A frozen linear layer. On a CPU, oneDNN packs its weight once and fuses what follows."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        self.weight, self.bias = weight.to(dtype), bias.to(dtype)
        if weight.is_cpu and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 256)

    def __call__(self, x: Tensor, gelu: bool = False) -> Tensor:
        if self.weight.is_mkldnn:
            then, variant = ("gelu", "none") if gelu else ("none", "")  # the exact GELU, not tanh
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, then, [], variant)
        x = F.linear(x, self.weight, self.bias)
        return F.gelu(x) if gelu else x


class Block:
    """One `ClapAudioLayer`, on tokens that already lie tile after tile."""

    def __init__(self, layer: Any, mask: Tensor, dtype: torch.dtype) -> None:
        attention = layer.attention.self
        self.heads = attention.num_attention_heads
        relative = attention.relative_position_bias_table[attention.relative_position_index]
        bias = (mask[:, None] + relative.permute(2, 0, 1)).flatten(0, 1)  # [tiles x heads, q, k]
        # On tiles this small, a CPU does bfloat16 attention twice as fast by plain products as by
        # the fused kernel, and its softmax is faster down columns than along rows.
        self.unfused = bias.is_cpu and dtype == torch.bfloat16
        self.bias = (bias.mT if self.unfused else bias).to(dtype).contiguous()
        self.norm1, self.norm2 = layer.layernorm_before.to(dtype), layer.layernorm_after.to(dtype)
        parts = (attention.query, attention.key, attention.value)
        self.qkv = Dense(
            torch.cat([p.weight for p in parts]), torch.cat([p.bias for p in parts]), dtype
        )
        self.mix, self.widen, self.narrow = (
            Dense(part.dense.weight, part.dense.bias, dtype)
            for part in (layer.attention.output, layer.intermediate, layer.output)
        )

    def __call__(self, x: Tensor) -> Tensor:
        """[batch, tokens, width], changed in place."""
        x += self.mix(self.attend(self.qkv(self.norm1(x))))
        x += self.narrow(self.widen(self.norm2(x), gelu=True))
        return x

    def attend(self, qkv: Tensor) -> Tensor:
        batch, tokens, _ = qkv.shape
        qkv = qkv.view(batch, tokens // TILE, TILE, 3, self.heads, -1).permute(3, 0, 1, 4, 2, 5)
        q, k, v = qkv.flatten(2, 3)  # each [batch, tiles x heads, TILE, head width]
        if self.unfused:
            x = torch.add(self.bias, k @ q.mT, alpha=q.shape[-1] ** -0.5).softmax(-2).mT @ v
        else:
            x = F.scaled_dot_product_attention(q, k, v, self.bias[None])
        return x.unflatten(1, (-1, self.heads)).transpose(2, 3).reshape(batch, tokens, -1)


class Stage:
    """One `ClapAudioStage`. A single gather between blocks does all the rolling and tiling."""

    def __init__(self, stage: Any, side: int, dtype: torch.dtype) -> None:
        device = next(stage.parameters()).device
        grid = torch.arange(side * side, device=device).view(side, side)
        place = grid.flatten()  # where each token of the grid lies at present
        self.steps = []
        for index, layer in enumerate(stage.blocks):
            shift = SIDE // 2 if index % 2 and side > SIDE else 0
            rolled = grid.roll((-shift, -shift), (0, 1))
            tiles = rolled.view(-1, SIDE, side // SIDE, SIDE).transpose(1, 2).reshape(-1, TILE)
            # Tokens that the roll brought round from the far edge are no true neighbours.
            wrapped = 2 * (tiles // side < shift) + (tiles % side < shift)
            mask = -100.0 * (wrapped[:, :, None] != wrapped[:, None, :])
            self.steps.append((place[tiles.flatten()], Block(layer, mask, dtype)))
            place = tiles.flatten().argsort()
        self.place, self.side = place, side
        self.merge: nn.Module | None = stage.downsample and stage.downsample.to(dtype)

    def __call__(self, x: Tensor) -> Tensor:
        """[batch, side x side, width] to a quarter of the tokens at twice the width."""
        for order, block in self.steps:
            x = block(x.index_select(1, order))
        x = x.index_select(1, self.place)
        return self.merge(x, (self.side, self.side)) if self.merge else x
