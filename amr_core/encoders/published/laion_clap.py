"""LAION-CLAP (Wu et al., 2023): the checkpoints without feature fusion, in transformers' layout."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.base import Framing, TextFeatures
from amr_core.encoders.checkpoint import Tensors, renamed, two_layers, under
from amr_core.encoders.published.clap import Clap
from amr_core.encoders.published.common import plain_features
from amr_core.encoders.published.htsat import Htsat, from_transformers
from amr_core.encoders.tuned.bert import load_bert
from amr_core.runtime.fast_layers import freeze
from amr_core.runtime.hub import fetch
from amr_core.runtime.loading import loaded_once

FRONT_END = "preprocessor_config.json"


class LaionClap(Clap):
    name = "laion-clap"
    title = "LAION-CLAP"
    terms = "LAION-CLAP's code is CC0; its model card gives the terms of its weights."
    framing = Framing(sample_rate=48_000, window=48_000, frames=1, batch=1)
    repository, file = "laion/clap-htsat-unfused", "pytorch_model.bin"
    vocabulary, max_tokens = "FacebookAI/roberta-base", 77

    def download(self) -> Path:
        return fetch(self.repository, self.file, FRONT_END)

    @loaded_once
    def audio_tower(self) -> tuple[Htsat, nn.Module]:
        from transformers import ClapFeatureExtractor

        with self.weights.reading() as tensors:
            front: Any = ClapFeatureExtractor.from_json_file(self.weights.beside(FRONT_END))
            filters = torch.from_numpy(front.mel_filters_slaney)
            network = under(tensors, "audio_model.audio_encoder.")
            htsat = Htsat(from_transformers(network, filters), front.hop_length, self.dtype)
            projection = _projection(tensors, "audio")
        return freeze(htsat, self.device), projection.to(self.device)

    @loaded_once
    def text_tower(self) -> tuple[nn.Module, nn.Module, float]:
        with self.weights.reading() as tensors:
            roberta = load_bert("roberta", under(tensors, "text_model."))
            projection, scale = _projection(tensors, "text"), float(tensors["logit_scale_a"].exp())
        return roberta.to(self.device), projection, scale

    def embed_audio(self, windows: Tensor) -> Tensor:
        htsat, projection = self.audio_tower
        clips = windows.repeat(1, 10)  # as short clips were filled out to 10 s in training
        return F.normalize(projection(htsat(clips).mean(1, keepdim=True)), dim=-1)

    def embed_text(self, texts: Sequence[str]) -> TextFeatures:
        roberta, projection, scale = self.text_tower
        output, tokens = self.run_text_model(roberta, texts)
        # Tokens are projected too, because the paper's heads take 512 values on either side.
        tokens = [projection(states) for states in tokens]
        return plain_features(projection(output.pooler_output.cpu()), scale, tokens)


def _projection(tensors: Tensors, side: str) -> nn.Module:
    layers = renamed(under(tensors, f"{side}_projection."), {"linear1": "0", "linear2": "2"})
    return two_layers(layers, nn.ReLU())
