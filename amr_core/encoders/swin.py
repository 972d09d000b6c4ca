"""A faster forward pass for the Swin stages of transformers' CLAP audio encoder."""

from typing import Any

import torch
from torch import Tensor, nn

from amr_core.runtime.fast_layers import Dense, attention

SIDE = 8  # attention stays within tiles of SIDE x SIDE tokens
TILE = SIDE * SIDE


class Block:
    """One `ClapAudioLayer`, on tokens that already lie tile after tile."""

    def __init__(self, layer: Any, mask: Tensor, dtype: torch.dtype) -> None:
        own = layer.attention.self
        self.heads = own.num_attention_heads
        relative = own.relative_position_bias_table[own.relative_position_index]
        bias = (mask[:, None] + relative.permute(2, 0, 1)).flatten(0, 1)  # [tiles x heads, q, k]
        self.bias = bias.to(dtype).contiguous()[None]
        self.norm1, self.norm2 = layer.layernorm_before.to(dtype), layer.layernorm_after.to(dtype)
        parts = (own.query, own.key, own.value)
        self.qkv = Dense(
            torch.cat([p.weight for p in parts]), torch.cat([p.bias for p in parts]), dtype
        )
        mix, widen, narrow = (
            layer.attention.output.dense,
            layer.intermediate.dense,
            layer.output.dense,
        )
        self.mix, self.narrow = (Dense(part.weight, part.bias, dtype) for part in (mix, narrow))
        self.widen = Dense(widen.weight, widen.bias, dtype, nn.GELU())

    def __call__(self, x: Tensor) -> Tensor:
        """[batch, tokens, width], changed in place."""
        x += self.mix(self.attend(self.qkv(self.norm1(x))))
        x += self.narrow(self.widen(self.norm2(x)))
        return x

    def attend(self, qkv: Tensor) -> Tensor:
        batch, tokens, _ = qkv.shape
        qkv = qkv.view(batch, tokens // TILE, TILE, 3, self.heads, -1).permute(3, 0, 1, 4, 2, 5)
        q, k, v = qkv.flatten(2, 3)  # each [batch, tiles x heads, TILE, head width]
        x = attention(q, k, v, self.bias)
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
            mask = -1000.0 * (wrapped[:, :, None] != wrapped[:, None, :])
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
