"""The Swin stages of HTS-AT, from tensors that are named as in its authors' code."""

import torch
from torch import Tensor, nn

from amr_core.encoders.checkpoint import Tensors, count_layers, renamed, under
from amr_core.encoders.tuned.prenorm import PreNormLayer, after_norm, normalised
from amr_core.runtime.fast_layers import attention

SIDE = 8  # attention stays within tiles of SIDE x SIDE tokens
TILE = SIDE * SIDE
_TABLE = "attn.relative_position_bias_table"
_WHISPER_NAMES = {
    r"attn\.proj": "self_attn.out_proj",
    r"norm1": "self_attn_layer_norm",
    r"norm2": "final_layer_norm",
    r"mlp\.": "",
}


class SwinBlock(PreNormLayer):
    """A single gather by `order` does all its rolling and tiling. `mask` is [tiles or 1, q, k]."""

    def __init__(self, tensors: Tensors, order: Tensor, mask: Tensor) -> None:
        parts = {
            f"self_attn.{part}_proj.{name}": third
            for name, whole in under(tensors, "attn.qkv.").items()
            for part, third in zip("qkv", whole.chunk(3), strict=True)
        }
        super().__init__(renamed(tensors, _WHISPER_NAMES) | parts, 1e-5)
        token = torch.arange(TILE)
        down, across = (at[:, None] - at + SIDE - 1 for at in (token // SIDE, token % SIDE))
        relative = tensors[_TABLE][down * (2 * SIDE - 1) + across].permute(2, 0, 1)
        self.heads, self.order = len(relative), nn.Buffer(order)
        self.bias = nn.Buffer((mask[:, None] + relative).contiguous())  # [tiles or 1, heads, q, k]

    def forward(self, x: Tensor) -> Tensor:
        """[batch, tokens, width]. The output's tokens lie tile after tile."""
        return super().forward(x.index_select(1, self.order))

    def attend(self, qkv: Tensor) -> Tensor:
        batch, tokens, width = qkv.shape
        bias = self.bias if 1 in (batch, len(self.bias)) else self.bias.repeat(batch, 1, 1, 1)
        q, k, v = self.split_heads(qkv.view(-1, TILE, width))
        return attention(q, k, v, bias).transpose(1, 2).reshape(batch, tokens, -1)


class SwinStage(nn.Module):
    """The blocks on one grid of `side` x `side` tokens, and then the merging of neighbours."""

    def __init__(self, tensors: Tensors, side: int) -> None:
        super().__init__()
        grid = torch.arange(side * side).view(side, side)
        position = grid.flatten()  # where each token of the grid lies at present
        self.blocks = nn.Sequential()
        for index in range(count_layers(tensors, "blocks.")):
            shift = SIDE // 2 if index % 2 and side > SIDE else 0
            rolled = grid.roll((-shift, -shift), (0, 1))
            tiles = rolled.view(-1, SIDE, side // SIDE, SIDE).transpose(1, 2).reshape(-1, TILE)
            # Tokens that the roll brought round from the far edge are not neighbours.
            wrapped = (2 * (tiles // side < shift) + (tiles % side < shift))[: None if shift else 1]
            mask = -1000.0 * (wrapped[:, :, None] != wrapped[:, None, :])
            block = under(tensors, f"blocks.{index}.")
            self.blocks.append(SwinBlock(block, position[tiles.flatten()], mask))
            position = tiles.flatten().argsort()
        self.merge = None
        if merge := under(tensors, "downsample."):
            weight = merge["reduction.weight"]
            norm = merge["norm.weight"], merge["norm.bias"]
            self.merge = after_norm(*norm, weight, torch.zeros(len(weight)))
            position = position.view(-1, 2, side // 2, 2).permute(0, 2, 3, 1).flatten()
        self.order = nn.Buffer(position)

    def forward(self, x: Tensor) -> Tensor:
        """[batch, side x side, width] to a quarter of the tokens at twice the width."""
        x = self.blocks(x).index_select(1, self.order)
        return self.merge(normalised(x.view(len(x), -1, 4 * x.shape[2]))) if self.merge else x


def stage_shapes(tensors: Tensors, width: int, merges: bool) -> dict[str, tuple[int, ...]]:
    """The names and shapes that a stage's tensors must have."""
    layers = {
        "norm1": (width,),
        "attn.qkv": (3 * width, width),
        "attn.proj": (width, width),
        "norm2": (width,),
        "mlp.fc1": (4 * width, width),
        "mlp.fc2": (width, 4 * width),
    }
    block = {f"{name}.weight": shape for name, shape in layers.items()}
    block |= {f"{name}.bias": shape[:1] for name, shape in layers.items()}
    block[_TABLE] = ((2 * SIDE - 1) ** 2, tensors[f"blocks.0.{_TABLE}"].shape[1])
    blocks = range(count_layers(tensors, "blocks."))
    shapes = {f"blocks.{index}.{name}": shape for index in blocks for name, shape in block.items()}
    if merges:
        shapes |= {f"downsample.norm.{name}": (4 * width,) for name in ("weight", "bias")}
        shapes["downsample.reduction.weight"] = (2 * width, 4 * width)
    return shapes
