"""FLAM (Wu et al., 2025): a language-audio model trained frame by frame. The default encoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.base import Framing, TextFeatures
from amr_core.encoders.checkpoint import two_layers, under
from amr_core.encoders.published.common import Published
from amr_core.encoders.published.htsat import Htsat
from amr_core.encoders.tuned.bert import load_bert
from amr_core.runtime.fast_layers import freeze
from amr_core.runtime.loading import loaded_once


class Flam(Published):
    name = "flam"
    title = "FLAM"
    terms = "FLAM is under the Adobe Research License, for non-commercial research only."
    framing = Framing(sample_rate=48_000, window=480_000, frames=32, batch=2)
    quantisable = True
    median_frames = 3  # as its authors filter it
    repository, file = "kechenadobe/OpenFLAM", "open_flam_oct17.pth"
    vocabulary, max_tokens = "FacebookAI/roberta-base", 77

    @loaded_once
    def audio_tower(self) -> tuple[Htsat, nn.Module]:
        with self.weights.reading() as tensors:
            htsat = Htsat(under(tensors, "audio_branch."), 480, self.dtype)
            projection = two_layers(under(tensors, "audio_projection."), nn.ReLU())
        return freeze(htsat, self.device, int8=self.int8), projection.to(self.device)

    @loaded_once
    def text_tower(self) -> nn.ModuleDict:
        with self.weights.reading() as tensors:
            parts = {
                "roberta": load_bert("roberta", under(tensors, "text_branch."), epsilon=1e-5),
                "projection": two_layers(under(tensors, "text_projection."), nn.ReLU()),
                "log_scale": two_layers(under(tensors, "fc_per_text_logit_scale."), nn.GELU()),
                "bias": two_layers(under(tensors, "fc_per_text_logit_bias."), nn.GELU()),
            }
            tower = nn.ModuleDict(parts)
            tower.register_buffer("shared_log_scale", tensors["aed_logit_scale"].float())
        return tower.to(self.device)

    def embed_audio(self, windows: Tensor) -> Tensor:
        htsat, projection = self.audio_tower
        # int8 passes over its inputs several times, so they should fit the processor's cache.
        batches = windows.split(1) if self.int8 else [windows]
        return F.normalize(projection(torch.cat([htsat(batch) for batch in batches])), dim=-1)

    def embed_text(self, texts: Sequence[str]) -> TextFeatures:
        tower = self.text_tower
        output, tokens = self.run_text_model(tower["roberta"], texts)
        pooled = output.pooler_output
        return TextFeatures(
            vectors=F.normalize(tower["projection"](pooled), dim=-1).cpu(),
            scale=(tower["log_scale"](pooled)[:, 0] + tower.shared_log_scale).exp().cpu(),
            bias=tower["bias"](pooled)[:, 0].cpu(),
            tokens=tokens,
        )

    def relevance(self, frames: Tensor, texts: TextFeatures) -> Tensor:
        """The unbiased score p / (p + prior), in logarithms so that tiny priors give no 0 / 0."""
        return (F.logsigmoid(texts.logits(frames)) - F.logsigmoid(texts.bias)[:, None]).sigmoid()
