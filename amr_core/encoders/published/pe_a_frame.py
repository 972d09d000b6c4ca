"""PE-A-Frame (Meta, 2025): a frame-wise model whose licence allows commercial use."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from amr_core.encoders.base import Framing, TextFeatures
from amr_core.encoders.published.common import SAVED, TOKENIZER, Published
from amr_core.runtime.hub import fetch
from amr_core.runtime.loading import loaded_once


class PeAFrame(Published):
    """Runs in float32 throughout, since its first layers read the waveform itself."""

    name = "pe-a-frame"
    title = "PE-A-Frame"
    terms = "PE-A-Frame is under Apache-2.0, which allows commercial use."
    framing = Framing(sample_rate=48_000, window=480_000, frames=250, margin=25, batch=1)
    repository, file = "facebook/pe-a-frame-small", SAVED
    max_tokens = 512

    def download(self) -> Path:
        return fetch(self.repository, self.file, "config.json", TOKENIZER)

    def find_tokenizer(self, folder: Path | None) -> Path:
        return self.weights.beside(TOKENIZER)

    @loaded_once
    def model(self) -> Any:
        """Mapped, not read: a tower costs memory only once it runs."""
        from transformers import PeAudioFrameLevelModel

        return self.weights.as_model(PeAudioFrameLevelModel)

    @loaded_once
    def audio_tower(self) -> tuple[nn.Module, nn.Module]:
        return self.model.audio_encoder.to(self.device), self.model.audio_head.to(self.device)

    @loaded_once
    def text_tower(self) -> nn.Module:
        return self.model.text_model.to(self.device)

    def embed_audio(self, windows: Tensor) -> Tensor:
        encoder, head = self.audio_tower
        return head(encoder(windows[:, None]).last_hidden_state)

    def embed_text(self, texts: Sequence[str]) -> TextFeatures:
        output, tokens = self.run_text_model(self.text_tower, texts)
        vectors = self.model.text_audio_head(output.last_hidden_state[:, 0].cpu())
        # The model scores plain dot products, so each text's length goes into its scale.
        lengths = vectors.norm(dim=-1)
        return TextFeatures(
            vectors=vectors / lengths[:, None],
            scale=lengths * self.model.text_audio_logit_scale,
            bias=self.model.text_audio_logit_bias.repeat(len(texts)),
            tokens=tokens,
        )
