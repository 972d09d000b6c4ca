"""BERT, RoBERTa and MPNet. Importing transformers takes far longer than running them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.checkpoint import Tensors, count_heads, count_layers, renamed, restore
from amr_core.runtime.fast_layers import MappedLinear

KINDS = ("bert", "roberta", "mpnet")  # transformers' `model_type`
_PADDING = 1  # the token of RoBERTa and MPNet, whose positions count from the number after it
_FARTHEST = 128  # tokens; MPNet's position bias is the same for all that lie farther apart
_RENAMES = {
    r"^embeddings\.(\w+)_embeddings": r"\1",
    r"^embeddings\.LayerNorm": "norm",
    r"^encoder\.layer": "layers",
    r"^encoder\.relative_attention_bias": "position_bias",
    r"^pooler\.dense": "pooler",
    r"attention\.(?:self|attn)\.([qkv])[a-z]*": r"\1",
    r"attention\.(output\.dense|attn\.o)": "out",
    r"attention\.(output\.)?LayerNorm": "norm1",
    r"intermediate\.dense": "mlp.0",
    r"output\.dense": "mlp.2",
    r"output\.LayerNorm": "norm2",
}


class BertOutput(NamedTuple):
    last_hidden_state: Tensor  # [texts, tokens, width]
    pooler_output: Tensor  # [texts, width]


class BertLayer(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int, epsilon: float) -> None:
        super().__init__()
        self.q, self.k, self.v, self.out = (MappedLinear(width, width) for _ in range(4))
        self.mlp = nn.Sequential(
            MappedLinear(width, hidden), nn.GELU(), MappedLinear(hidden, width)
        )
        self.norm1, self.norm2 = nn.LayerNorm(width, epsilon), nn.LayerNorm(width, epsilon)
        self.heads = heads

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        """[texts, tokens, width]; `bias` is added to the attention scores."""
        q, k, v = (
            part(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in (self.q, self.k, self.v)
        )
        attended = F.scaled_dot_product_attention(q, k, v, bias)
        x = self.norm1(x + self.out(attended.transpose(1, 2).flatten(2)))
        return self.norm2(x + self.mlp(x))


class Bert(nn.Module):
    """Called as transformers' models are. `tensors` gives only the sizes; see `load_bert`."""

    def __init__(self, kind: str, tensors: Tensors, heads: int | None, epsilon: float) -> None:
        super().__init__()

        def table(name: str) -> nn.Embedding:
            return nn.Embedding.from_pretrained(tensors[f"{name}.weight"])

        self.kind, self.word, self.position = kind, table("word"), table("position")
        if kind == "mpnet":
            self.position_bias = table("position_bias")
        else:
            self.token_type = table("token_type")
        hidden, width = tensors["layers.0.mlp.0.weight"].shape
        self.norm = nn.LayerNorm(width, epsilon)
        self.pooler = MappedLinear(width, width)
        self.layers = nn.ModuleList(
            BertLayer(width, hidden, heads or count_heads(width), epsilon)
            for _ in range(count_layers(tensors, "layers."))
        )

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> BertOutput:
        """Both are [texts, tokens]."""
        positions = order = torch.arange(input_ids.shape[1], device=input_ids.device)
        if self.kind != "bert":
            counted = input_ids != _PADDING
            positions = counted.cumsum(1) * counted + _PADDING
        x = self.word(input_ids) + self.position(positions)
        bias = attention_mask[:, None, None].to(x.dtype).log()
        if self.kind == "mpnet":
            buckets = _buckets(order - order[:, None], self.position_bias.num_embeddings)
            bias = bias + self.position_bias(buckets).permute(2, 0, 1)
        else:
            x = x + self.token_type.weight[0]
        x = self.norm(x)
        for layer in self.layers:
            x = layer(x, bias)
        return BertOutput(x, self.pooler(x[:, 0]).tanh())


def load_bert(
    kind: str, tensors: Tensors, heads: int | None = None, epsilon: float = 1e-12
) -> Bert:
    """In float32, around tensors with transformers' names. They are not copied."""
    tensors = renamed(tensors, _RENAMES)
    return restore(lambda: Bert(kind, tensors, heads, epsilon), tensors)


def _buckets(offsets: Tensor, count: int) -> Tensor:
    """Half are for later tokens. On each side, half are exact and half grow in width."""
    exact, distances = count // 4, offsets.abs()
    growing = (distances.clamp(min=exact) / exact).log() / math.log(_FARTHEST / exact) * exact
    far = (exact + growing.long()).clamp(max=2 * exact - 1)
    return 2 * exact * (offsets > 0) + distances.where(distances < exact, far)
