"""The Swin stages of transformers' CLAP audio encoder."""

from typing import Any

import torch
from torch import Tensor, nn

from amr_core.runtime.fast_layers import attention, linear

SIDE = 8  # attention stays within tiles of SIDE x SIDE tokens
TILE = SIDE * SIDE


class SwinBlock(nn.Module):
    """One `ClapAudioLayer`. A single gather by `order` does all its rolling and tiling."""

    def __init__(self, layer: Any, order: Tensor, mask: Tensor) -> None:
        super().__init__()
        stock = layer.attention.self
        self.heads = stock.num_attention_heads
        relative = stock.relative_position_bias_table[stock.relative_position_index]
        bias = (mask[:, None] + relative.permute(2, 0, 1)).flatten(0, 1)  # [tiles x heads, q, k]
        self.order, self.bias = nn.Buffer(order), nn.Buffer(bias.contiguous()[None])
        self.norm1, self.norm2 = layer.layernorm_before, layer.layernorm_after
        parts = (stock.query, stock.key, stock.value)
        self.qkv = linear(torch.cat([p.weight for p in parts]), torch.cat([p.bias for p in parts]))
        self.out = layer.attention.output.dense
        self.mlp = nn.Sequential(layer.intermediate.dense, nn.GELU(), layer.output.dense)

    def forward(self, x: Tensor) -> Tensor:
        """[batch, tokens, width]. The output's tokens lie tile after tile."""
        x = x.index_select(1, self.order)
        x += self.out(self._attend(self.qkv(self.norm1(x))))
        x += self.mlp(self.norm2(x))
        return x

    def _attend(self, qkv: Tensor) -> Tensor:
        batch, tokens, _ = qkv.shape
        qkv = qkv.view(batch, tokens // TILE, TILE, 3, self.heads, -1).permute(3, 0, 1, 4, 2, 5)
        q, k, v = qkv.flatten(2, 3)  # each [batch, tiles x heads, TILE, head width]
        x = attention(q, k, v, self.bias)
        return x.unflatten(1, (-1, self.heads)).transpose(2, 3).reshape(batch, tokens, -1)


class SwinStage(nn.Module):
    """One `ClapAudioStage`, on a grid of `side` x `side` tokens."""

    def __init__(self, stage: Any, side: int) -> None:
        super().__init__()
        grid = torch.arange(side * side).view(side, side)
        position = grid.flatten()  # where each token of the grid lies at present
        self.blocks = nn.Sequential()
        for index, layer in enumerate(stage.blocks):
            shift = SIDE // 2 if index % 2 and side > SIDE else 0
            rolled = grid.roll((-shift, -shift), (0, 1))
            tiles = rolled.view(-1, SIDE, side // SIDE, SIDE).transpose(1, 2).reshape(-1, TILE)
            # Tokens that the roll brought round from the far edge are not neighbours.
            wrapped = 2 * (tiles // side < shift) + (tiles % side < shift)
            mask = -1000.0 * (wrapped[:, :, None] != wrapped[:, None, :])
            self.blocks.append(SwinBlock(layer, position[tiles.flatten()], mask))
            position = tiles.flatten().argsort()
        self.grid_order, self.side, self.merge = nn.Buffer(position), side, stage.downsample

    def forward(self, x: Tensor) -> Tensor:
        """[batch, side x side, width] to a quarter of the tokens at twice the width."""
        x = self.blocks(x).index_select(1, self.grid_order)
        return self.merge(x, (self.side, self.side)) if self.merge else x
