"""The built-in encoder: frozen hub models joined by the adapter in `weights/`."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from amr_core.core.errors import AmrError
from amr_core.encoders.base import Encoder, TextFeatures
from amr_core.encoders.builtin.adapter import Adapter, AdapterConfig
from amr_core.encoders.builtin.backbones import Backbone, backbone_class, load_backbone
from amr_core.encoders.builtin.sentences import SentenceEncoder
from amr_core.runtime.devices import fast_dtype
from amr_core.runtime.digests import file_digest
from amr_core.runtime.files import WEIGHTS
from amr_core.runtime.weights import load_weights


class Builtin(Encoder):
    name = series = "builtin"
    file = "encoder.safetensors"
    terms = "For non-commercial use, because some of its training clips are CC BY-NC."

    def __init__(self, checkpoint: Path | None, device: torch.device) -> None:
        path = checkpoint or WEIGHTS / self.file
        if path.is_dir():
            path /= Builtin.file
        self.adapter = load_weights(path, "encoder", lambda **own: Adapter(AdapterConfig(**own)))
        self.dtype = fast_dtype(device)
        self.adapter.requires_grad_(False).to(device).audio.to(self.dtype)
        self.identity = f"{self.series}-{file_digest(path)[:16]}"
        self.framing = backbone_class(self.adapter.config.audio_model).framing
        self.device = device

    @cached_property
    def audio_tower(self) -> Backbone:
        return load_backbone(self.adapter.config.audio_model, self.device)

    @cached_property
    def text_tower(self) -> SentenceEncoder:
        return SentenceEncoder(self.adapter.config.text_model, self.device)

    def embed_audio(self, windows: Tensor) -> Tensor:
        standardised = self.adapter.standardise(self.audio_tower(windows))
        return self.adapter.embed_audio(standardised.to(self.dtype))

    def embed_text(self, texts: Sequence[str]) -> TextFeatures:
        sentences, tokens = self.text_tower(texts)
        vectors, scale, bias = self.adapter.embed_text(sentences.to(self.device))
        return TextFeatures(vectors.cpu(), scale.cpu(), bias.cpu(), tokens)


class FirstBuiltin(Builtin):
    """Release 0.1's, on Whisper alone. It opens the indexes and ensembles made with it."""

    name = "builtin-0.1"
    file = "encoder-0.1.safetensors"


class Coarse(Builtin):
    """The same adapter on another backbone, at FLAM's frame rate. It tests whether heads port."""

    name = series = "coarse"

    def __init__(self, checkpoint: Path | None, device: torch.device) -> None:
        if checkpoint is None:
            raise AmrError("The coarse encoder needs the checkpoint that `amr train coarse` makes.")
        super().__init__(checkpoint, device)
