"""A fast forward pass for a frozen pre-norm transformer layer, such as Whisper's and DINOv2's."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.checkpoint import Tensors
from amr_core.runtime.fast_layers import Dense, attention

HEAD_WIDTH = 64


class PreNormLayer:
    """`tensors` has Whisper's names. Norms' gains and offsets are folded into what follows them."""

    def __init__(self, tensors: Tensors, epsilon: float, dtype: torch.dtype) -> None:
        def joined(*names: str) -> tuple[Tensor, Tensor]:
            weights = [tensors[f"{name}.weight"].float() for name in names]
            biases = [
                tensors.get(f"{name}.bias", weight.new_zeros(len(weight))).float()
                for name, weight in zip(names, weights, strict=True)
            ]
            return torch.cat(weights), torch.cat(biases)

        def after(norm: str, *names: str, then: nn.Module | None = None) -> Dense:
            (gain, offset), (weight, bias) = joined(norm), joined(*names)
            return Dense(weight * gain, bias + weight @ offset, dtype, then)

        self.epsilon = epsilon
        self.qkv = after("self_attn_layer_norm", *(f"self_attn.{part}_proj" for part in "qkv"))
        self.mix = Dense(*joined("self_attn.out_proj"), dtype)
        self.widen = after("final_layer_norm", "fc1", then=nn.GELU())
        self.narrow = Dense(*joined("fc2"), dtype)

    def __call__(self, x: Tensor) -> Tensor:
        """[batch, tokens, width]."""
        qkv = self.qkv(F.layer_norm(x, x.shape[-1:], eps=self.epsilon))
        heard = attention(*qkv.unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4))
        x = self.mix(heard.transpose(1, 2).flatten(2)).add_(x)
        wide = self.widen(F.layer_norm(x, x.shape[-1:], eps=self.epsilon))
        return self.narrow(wide).add_(x)
