"""MS-CLAP 2023 (Elizalde et al.). Frames and tokens are the baseline's: before projection."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.base import Framing, TextFeatures
from amr_core.encoders.checkpoint import Tensors, count_heads, count_layers, restore, under
from amr_core.encoders.published.clap import Clap
from amr_core.encoders.published.common import plain_features
from amr_core.encoders.published.htsat import Htsat
from amr_core.runtime.fast_layers import freeze
from amr_core.runtime.loading import loaded_once

END_OF_TEXT = [220, 50256]  # a space and GPT-2's end token, whose state stands for the text


class Projection(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear1 = nn.Linear(inputs, outputs, bias=False)
        self.linear2 = nn.Linear(outputs, outputs, bias=False)
        self.layer_norm = nn.LayerNorm(outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.linear1(x)
        return self.layer_norm(x + self.linear2(F.gelu(x)))


class MsClap(Clap):
    name = "ms-clap"
    title = "MS-CLAP 2023"
    terms = "MS-CLAP's code is MIT; its model card gives the terms of its weights."
    # The stored mel filters were made for 32 kHz, but the model has always been fed 44.1 kHz.
    framing = Framing(sample_rate=44_100, window=44_100, frames=1, batch=1)
    repository, file = "microsoft/msclap", "CLAP_weights_2023.pth"
    vocabulary, max_tokens = "openai-community/gpt2", 77 - len(END_OF_TEXT)

    @loaded_once
    def audio_tower(self) -> Htsat:
        with self.weights.reading() as tensors:
            network = under(tensors, "audio_encoder.base.htsat.")
            htsat = Htsat(network, 320, self.dtype)
        return freeze(htsat, self.device)

    @loaded_once
    def audio_projection(self) -> Projection:
        with self.weights.reading() as tensors:
            return _projection(under(tensors, "audio_encoder.projection."))

    @loaded_once
    def text_tower(self) -> tuple[nn.Module, Projection, float]:
        with self.weights.reading() as tensors:
            gpt2 = _gpt2(under(tensors, "caption_encoder.base."))
            projection = _projection(under(tensors, "caption_encoder.projection."))
            scale = float(tensors["logit_scale"].exp())
        return gpt2.to(self.device), projection, scale

    def embed_audio(self, windows: Tensor) -> Tensor:
        return self.audio_tower(windows).mean(1, keepdim=True)

    def tokenize(self, text: str) -> list[int]:
        return super().tokenize(text) + END_OF_TEXT

    def embed_text(self, texts: Sequence[str]) -> TextFeatures:
        gpt2, projection, scale = self.text_tower
        _, tokens = self.run_text_model(gpt2, texts)
        return plain_features(projection(torch.stack([row[-1] for row in tokens])), scale, tokens)

    def relevance(self, frames: Tensor, texts: TextFeatures) -> Tensor:
        return super().relevance(self.audio_projection(frames), texts)


def _projection(tensors: Tensors) -> Projection:
    outputs, inputs = tensors["linear1.weight"].shape
    return restore(lambda: Projection(inputs, outputs), tensors)


def _gpt2(tensors: Tensors) -> nn.Module:
    from transformers import GPT2Config, GPT2Model

    width, layers = tensors["wte.weight"].shape[1], count_layers(tensors, "h.")
    config = GPT2Config(n_embd=width, n_layer=layers, n_head=count_heads(width), use_cache=False)
    masks = (".attn.bias", ".attn.masked_bias")  # constants that older transformers saved
    weights = {name: tensor for name, tensor in tensors.items() if not name.endswith(masks)}
    return restore(lambda: GPT2Model(config), weights)
