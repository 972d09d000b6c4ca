"""DINOv2, on grey images of one size."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.checkpoint import Tensors, renamed, under
from amr_core.encoders.tuned.prenorm import PreNormLayer
from amr_core.runtime.fast_layers import linear

PATCH = 14  # pixels
_WHISPER_NAMES = {
    r"attention\.attention\.([qkv])[a-z]+": r"self_attn.\1_proj",
    r"attention\.output\.dense": "self_attn.out_proj",
    r"norm1": "self_attn_layer_norm",
    r"norm2": "final_layer_norm",
    r"mlp\.": "",
}


class DinoEncoder(nn.Module):
    """The first `depth` layers, for images of `grid` rows and columns of patches."""

    def __init__(self, tensors: Tensors, depth: int, grid: tuple[int, int]) -> None:
        super().__init__()
        patches = under(tensors, "embeddings.patch_embeddings.projection.")
        self.embed = linear(patches["weight"].sum(1).flatten(1), patches["bias"])  # over colours
        first, square = tensors["embeddings.position_embeddings"].tensor_split([1], dim=1)
        square = square.mT.unflatten(2, (round(square.shape[1] ** 0.5), -1))
        self.positions = nn.Buffer(F.interpolate(square, grid, mode="bicubic").flatten(2).mT)
        self.class_token = nn.Buffer(tensors["embeddings.cls_token"] + first)
        self.layers = nn.ModuleList(
            _layer(under(tensors, f"encoder.layer.{index}.")) for index in range(depth)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        """[batch, height, width] to each layer's patch tokens, [batch, patches, width]."""
        patches = image.unfold(1, PATCH, PATCH).unfold(2, PATCH, PATCH)
        x = self.embed(patches.flatten(3).flatten(1, 2)) + self.positions
        x = torch.cat([self.class_token.expand(len(x), -1, -1), x], dim=1)
        return [(x := layer(x))[:, 1:] for layer in self.layers]


def _layer(tensors: Tensors) -> PreNormLayer:
    """Each layer scale is folded into the linear layer before it."""
    tensors = renamed(tensors, _WHISPER_NAMES)
    for number, name in enumerate(("self_attn.out_proj", "fc2"), 1):
        scale = tensors[f"layer_scale{number}.lambda1"]
        tensors[f"{name}.weight"] = tensors[f"{name}.weight"] * scale[:, None]
        tensors[f"{name}.bias"] = tensors[f"{name}.bias"] * scale
    return PreNormLayer(tensors, 1e-6)
