"""The pre-norm transformer layer that Whisper and DINOv2 share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.checkpoint import Tensors, count_heads
from amr_core.runtime.fast_layers import attention, linear


class PreNormLayer(nn.Module):
    """`tensors` has Whisper's names. Each norm's gain and offset are folded into the next layer."""

    def __init__(self, tensors: Tensors, epsilon: float) -> None:
        super().__init__()

        def stacked(*names: str) -> tuple[Tensor, Tensor]:
            weights = [tensors[f"{name}.weight"].float() for name in names]
            biases = [
                tensors.get(f"{name}.bias", weight.new_zeros(len(weight))).float()
                for name, weight in zip(names, weights, strict=True)
            ]
            return torch.cat(weights), torch.cat(biases)

        def after_norm(norm: str, *names: str) -> nn.Linear:
            (gain, offset), (weight, bias) = stacked(norm), stacked(*names)
            return linear(weight * gain, bias + weight @ offset)

        self.qkv = after_norm("self_attn_layer_norm", *(f"self_attn.{part}_proj" for part in "qkv"))
        self.out = linear(*stacked("self_attn.out_proj"))
        self.mlp = nn.Sequential(
            after_norm("final_layer_norm", "fc1"), nn.GELU(), linear(*stacked("fc2"))
        )
        self.heads, self.epsilon = count_heads(self.out.in_features), epsilon

    def forward(self, x: Tensor) -> Tensor:
        """[batch, tokens, width]."""
        qkv = self.qkv(F.layer_norm(x, x.shape[-1:], eps=self.epsilon))
        attended = attention(*qkv.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4))
        x = self.out(attended.transpose(1, 2).flatten(2)).add_(x)
        return self.mlp(F.layer_norm(x, x.shape[-1:], eps=self.epsilon)).add_(x)
