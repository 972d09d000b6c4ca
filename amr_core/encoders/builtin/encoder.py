"""The built-in encoder: hub models joined by the adapter in `weights/`."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from amr_core.core.errors import AmrError
from amr_core.encoders.base import FAMILIAR, Encoder, TextFeatures
from amr_core.encoders.builtin.adapter import Adapter, AdapterConfig
from amr_core.encoders.builtin.backbones import Backbone, backbone_class, load_backbone
from amr_core.encoders.builtin.sentences import SentenceEncoder
from amr_core.runtime.devices import fast_dtype
from amr_core.runtime.digests import file_digest
from amr_core.runtime.files import ADAPTER, WEIGHTS
from amr_core.runtime.loading import loaded_once
from amr_core.runtime.weights import load_weights

UNFAMILIAR_PENALTY = 20  # logits for each unit of cosine by which a text falls short of FAMILIAR


class Builtin(Encoder):
    name = "builtin"
    terms = "For non-commercial use, because some of its training clips are CC BY-NC."
    quantisable = True

    def __init__(
        self, checkpoint: Path | None, device: torch.device, dtype: torch.dtype | None = None
    ) -> None:
        path = checkpoint or WEIGHTS
        if path.is_dir():
            path /= ADAPTER
        self.file = path
        self.adapter = load_weights(
            path, "encoder", lambda **config: Adapter(AdapterConfig(**config))
        )
        self.dtype = dtype or fast_dtype(device)
        self.adapter.requires_grad_(False).to(device).audio.to(self.dtype)
        self.identity = f"{self.name}-{file_digest(path)[:16]}"
        self.framing = backbone_class(self.adapter.config.audio_model).framing
        self.device = device

    @loaded_once
    def audio_tower(self) -> Backbone:
        model, updates = self.adapter.config.audio_model, self.adapter.updates
        return load_backbone(model, self.device, self.dtype, self.int8, updates)

    @loaded_once
    def text_tower(self) -> SentenceEncoder:
        return SentenceEncoder(self.adapter.config.text_model, self.device, torch.float32)

    def embed_audio(self, windows: Tensor) -> Tensor:
        standardised = self.adapter.standardise(self.audio_tower(windows))
        return self.adapter.embed_audio(standardised.to(self.dtype))

    def embed_text(self, texts: Sequence[str]) -> TextFeatures:
        sentences, tokens = self.text_tower(texts)
        sentences = sentences.to(self.device)
        vectors, scale, bias = (part.cpu() for part in self.adapter.embed_text(sentences))
        if not self.adapter.config.known_texts:
            return TextFeatures(vectors, scale, bias, tokens)
        familiarity = self.adapter.familiarity(sentences).cpu()
        bias = bias - UNFAMILIAR_PENALTY * (FAMILIAR - familiarity).clamp(min=0)
        return TextFeatures(vectors, scale, bias, tokens, familiarity)


class Coarse(Builtin):
    """The same adapter on another backbone, at FLAM's frame rate. It tests portable heads."""

    name = "coarse"
    quantisable = False

    def __init__(
        self, checkpoint: Path | None, device: torch.device, dtype: torch.dtype | None = None
    ) -> None:
        if checkpoint is None:
            raise AmrError("The coarse encoder needs the checkpoint that `amr train coarse` makes.")
        super().__init__(checkpoint, device, dtype)
