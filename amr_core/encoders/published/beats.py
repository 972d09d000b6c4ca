"""BEATs (Chen et al., 2023) for audio and T5 for text: two models that were trained apart."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.core.errors import AmrError, DownloadError
from amr_core.encoders.base import Framing, TextFeatures
from amr_core.encoders.checkpoint import CheckpointFile, Tensors, renamed, restore
from amr_core.encoders.published.common import SAVED, TOKENIZER, Published, plain_features
from amr_core.encoders.spectra import kaldi_filters, kaldi_log_mel
from amr_core.runtime.hub import fetch
from amr_core.runtime.loading import loaded_once

MEAN, DEVIATION = 15.41663, 6.55582  # of log mel values over AudioSet
# BEATs grew out of WavLM, whose encoder in transformers has the same tensors under these names.
_RENAMES = {
    r"pos_conv\.0": "pos_conv_embed.conv",
    r"weight_g$": "parametrizations.weight.original0",
    r"weight_v$": "parametrizations.weight.original1",
    r"self_attn_layer_norm": "layer_norm",
    r"self_attn": "attention",
    r"grep_linear": "gru_rel_pos_linear",
    r"grep_a": "gru_rel_pos_const",
    r"\.0\.attention\.relative_attention_bias": ".0.attention.rel_attn_embed",
    r"fc1": "feed_forward.intermediate_dense",
    r"fc2": "feed_forward.output_dense",
}


class BeatsNetwork(nn.Module):
    """WavLM's encoder with BEATs' two changes: scaled residuals, and gates read off the queries."""

    def __init__(self, cfg: dict[str, Any]) -> None:
        from transformers import WavLMConfig, WavLMModel

        super().__init__()
        patch, inner, width = cfg["input_patch_size"], cfg["embed_dim"], cfg["encoder_embed_dim"]
        self.patch_embedding = nn.Conv2d(1, inner, patch, patch, bias=cfg["conv_bias"])
        self.layer_norm = nn.LayerNorm(inner)
        self.post_extract_proj = nn.Linear(inner, width)
        config = WavLMConfig(
            hidden_size=width,
            num_hidden_layers=cfg["encoder_layers"],
            num_attention_heads=cfg["encoder_attention_heads"],
            intermediate_size=cfg["encoder_ffn_embed_dim"],
            num_conv_pos_embeddings=cfg["conv_pos"],
            num_conv_pos_embedding_groups=cfg["conv_pos_groups"],
            num_buckets=cfg["num_buckets"],
            max_bucket_distance=cfg["max_distance"],
        )
        self.encoder: Any = WavLMModel(config).encoder
        self.gain = (2 * cfg["encoder_layers"]) ** 0.25 if cfg["deep_norm"] else 1

    def forward(self, mel: Tensor) -> Tensor:
        """[batch, steps, bands] to [batch, patches, width]."""
        x = self.patch_embedding(mel[:, None]).flatten(2).mT
        x = self.post_extract_proj(self.layer_norm(x))
        x = self.encoder.layer_norm(x + self.encoder.pos_conv_embed(x))
        bias = self.encoder.layers[0].attention.compute_bias(x.shape[1], x.shape[1])
        for layer in self.encoder.layers:
            x = layer.layer_norm(self.gain * x + _attend(layer.attention, x, bias))
            x = layer.final_layer_norm(self.gain * x + layer.feed_forward(x))
        return x


class Beats(Published):
    name = "beats"
    title = "BEATs"
    terms = "BEATs is under the MIT licence and T5 under Apache-2.0."
    framing = Framing(sample_rate=16_000, window=16_000, frames=1, batch=16)
    aligned = False
    file = "BEATs_iter3_plus_AS2M.pt"
    vocabulary, max_tokens = "google-t5/t5-base", 512

    def download(self) -> Path:
        raise DownloadError(
            f"{self.title} is not on the hub: get {self.file} by the link in "
            "github.com/microsoft/unilm/tree/master/beats and give it as the checkpoint."
        )

    def find_tokenizer(self, folder: Path | None) -> Path:
        """T5 comes from a folder `t5-base` beside the checkpoint, or else from the hub."""
        folder = self.weights.path.with_name("t5-base")
        if not folder.is_dir():
            folder = fetch(self.vocabulary, SAVED, "config.json", TOKENIZER)
        return folder / TOKENIZER

    @loaded_once
    def audio_tower(self) -> tuple[BeatsNetwork, Tensor]:
        filters = kaldi_filters()
        with self.weights.reading() as tensors:
            network = restore(lambda: BeatsNetwork(self.weights.content["cfg"]), _convert(tensors))
        return network.to(self.device, self.dtype), filters.to(self.device)

    @loaded_once
    def text_tower(self) -> nn.Module:
        from transformers import T5EncoderModel

        weights = CheckpointFile(self.tokenizer_file.with_name(SAVED), "T5")
        return weights.as_model(T5EncoderModel).to(self.device)

    def embed_audio(self, windows: Tensor) -> Tensor:
        network, filters = self.audio_tower
        mel = (kaldi_log_mel(windows * 2**15, filters) - MEAN) / (2 * DEVIATION)
        return network(mel.to(self.dtype)).float().mean(1, keepdim=True)

    def embed_text(self, texts: Sequence[str]) -> TextFeatures:
        _, tokens = self.run_text_model(self.text_tower, texts)
        return plain_features(torch.stack([row.mean(0) for row in tokens]), 1, tokens)

    def relevance(self, frames: Tensor, texts: TextFeatures) -> Tensor:
        raise AmrError("BEATs and T5 share no space, so they need heads trained on their features.")


def _convert(original: Tensors) -> Tensors:
    """The file repeats the first layer's table of relative biases in every other layer."""
    tensors = renamed(original, _RENAMES)
    return {k: v for k, v in tensors.items() if "relative_attention_bias" not in k}


def _attend(attention: Any, x: Tensor, bias: Tensor) -> Tensor:
    q, k, v = (
        project(x).unflatten(2, (attention.num_heads, -1)).transpose(1, 2)
        for project in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    gates = attention.gru_rel_pos_linear(q).unflatten(3, (2, -1)).sum(-1).sigmoid()
    gate = gates[..., :1] * (gates[..., 1:] * attention.gru_rel_pos_const - 1) + 2
    x = F.scaled_dot_product_attention(q, k, v, gate * bias)
    return attention.out_proj(x.transpose(1, 2).flatten(2))
