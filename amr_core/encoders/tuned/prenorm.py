"""The pre-norm transformer layer that Whisper, DINOv2 and Swin share."""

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

        projections = stacked(*(f"self_attn.{part}_proj" for part in "qkv"))
        self.qkv = after_norm(*stacked("self_attn_layer_norm"), *projections)
        self.out = linear(*stacked("self_attn.out_proj"))
        self.mlp = nn.Sequential(
            after_norm(*stacked("final_layer_norm"), *stacked("fc1")),
            nn.GELU(),
            linear(*stacked("fc2")),
        )
        self.heads, self.epsilon = count_heads(self.out.in_features), epsilon

    def forward(self, x: Tensor) -> Tensor:
        """[batch, tokens, width]."""
        x = self.out(self.attend(self.qkv(normalised(x, self.epsilon)))).add_(x)
        return self.mlp(normalised(x, self.epsilon)).add_(x)

    def attend(self, qkv: Tensor) -> Tensor:
        """[batch, tokens, 3 x width] to [batch, tokens, width]."""
        q, k, v = self.split_heads(qkv)
        # Softmax ignores what all keys share. Without it, scores stay in `attention`'s fast range.
        k = k - k[:, :, ::16].mean(2, keepdim=True)
        return attention(q, k, v).transpose(1, 2).flatten(2)

    def split_heads(self, qkv: Tensor) -> Tensor:
        """[3, batch, heads, tokens, head width]."""
        return qkv.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)


def normalised(x: Tensor, epsilon: float = 1e-5) -> Tensor:
    """A layer norm. Without a gain and an offset, torch would take a slower path."""
    width = x.shape[-1:]
    return F.layer_norm(x, width, x.new_ones(width), x.new_zeros(width), epsilon)


def after_norm(gain: Tensor, offset: Tensor, weight: Tensor, bias: Tensor) -> nn.Linear:
    """A layer norm's gain and offset and the linear layer after them, as one layer."""
    return linear(weight * gain, bias + weight @ offset)
