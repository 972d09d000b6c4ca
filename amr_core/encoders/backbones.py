"""Frozen hub models under the built-in encoder's adapter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.base import Framing
from amr_core.hardware import fast_dtype, fused_attention_is_fast
from amr_core.hub import fetch

SAMPLE_RATE = 16_000
WINDOW = 10 * SAMPLE_RATE
MODEL_FILES = ("config.json", "model.safetensors")
SENTENCE_FILES = (*MODEL_FILES, "tokenizer.json", "tokenizer_config.json")


def _pretrained(kind: Any, folder: Path, device: torch.device) -> Any:
    """Without the progress bar that transformers would draw before every search."""
    from transformers.utils.logging import set_tqdm_hook

    previous = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        return kind.from_pretrained(folder, dtype=fast_dtype(device))
    finally:
        set_tqdm_hook(previous)


class Backbone(nn.Module):
    """Windows [batch, samples] to wide frames [batch, frames, width], whatever their gain."""

    framing: ClassVar[Framing]
    filters: Tensor

    def __init__(self, mels: int) -> None:
        from transformers.audio_utils import mel_filter_bank

        super().__init__()
        filters = mel_filter_bank(201, mels, 0, 8000, SAMPLE_RATE, "slaney", "slaney")
        self.register_buffer("filters", torch.from_numpy(filters.T).float())

    def log_mel(self, windows: Tensor) -> Tensor:
        """[batch, mels, 1000] in Whisper's units, with each window's loudest cell at 1.25."""
        taper = torch.hann_window(400, device=windows.device)
        spectrum = torch.stft(windows, 400, 160, window=taper, return_complex=True)[..., :-1]
        bels = (self.filters @ (spectrum.real**2 + spectrum.imag**2)).clamp(min=1e-18).log10()
        loudest = bels.amax(dim=(1, 2), keepdim=True).clamp(min=-10)  # silence stays silent
        return (bels - loudest).clamp(min=-8) / 4 + 1.25


class Whisper(Backbone):
    """Every layer of a Whisper encoder, on its first 500 positions, with the mel frames beside."""

    framing = Framing(SAMPLE_RATE, WINDOW, frames=100, margin=10, batch=1)

    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import WhisperConfig
        from transformers.models.whisper.modeling_whisper import WhisperEncoder

        dtype = fast_dtype(device)
        attention = "sdpa" if fused_attention_is_fast(device, dtype) else "eager"
        config = WhisperConfig.from_pretrained(
            folder, max_source_positions=500, attn_implementation=attention
        )
        super().__init__(config.num_mel_bins)
        prefix = "model.encoder."
        with safe_open(folder / "model.safetensors", "pt") as file:
            names = [name for name in list(file.keys()) if name.startswith(prefix)]
            weights = {name.removeprefix(prefix): file.get_tensor(name).to(dtype) for name in names}
        weights["embed_positions.weight"] = weights["embed_positions.weight"][:500]
        with torch.device("meta"):
            self.model = WhisperEncoder(config)
        self.model.load_state_dict(weights, assign=True)

    def forward(self, windows: Tensor) -> Tensor:
        mel = self.log_mel(windows).to(self.model.dtype)
        layers = self.model(mel, output_hidden_states=True).hidden_states[1:]
        pooled = [F.layer_norm(x, x.shape[-1:]).unflatten(1, (-1, 5)).mean(2) for x in layers]
        halves = F.avg_pool1d(mel, 5).mT.unflatten(1, (-1, 2)).flatten(2)  # [batch, 100, 2 * mels]
        return torch.cat([*pooled, halves], dim=-1)


class ResNet(Backbone):
    """An image network on the spectrogram, at FLAM's 3.2 frames a second.

    It shares nothing with Whisper, which makes it the test of whether heads are portable.
    """

    framing = Framing(SAMPLE_RATE, WINDOW, frames=32)

    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import ResNetForImageClassification

        super().__init__(mels=64)
        self.model = _pretrained(ResNetForImageClassification, folder, device).resnet
        del self.model.encoder.stages[3]  # the last stage knows objects, not textures

    def forward(self, windows: Tensor) -> Tensor:
        image = F.interpolate(2 * self.log_mel(windows), 1024, mode="linear")[:, None]
        image = image.expand(-1, 3, -1, -1).to(self.model.dtype, memory_format=torch.channels_last)
        stages = self.model(image, output_hidden_states=True).hidden_states[2:]
        pooled = [F.adaptive_avg_pool2d(x, (2, 32)).flatten(1, 2) for x in stages]
        return torch.cat(pooled, dim=1).mT.sqrt()


def backbone_class(repository: str) -> type[Whisper | ResNet]:
    return ResNet if "resnet" in repository else Whisper


def load_backbone(repository: str, device: torch.device) -> Backbone:
    backbone = backbone_class(repository)(fetch(repository, *MODEL_FILES), device)
    return backbone.requires_grad_(False).eval().to(device)


class SentenceEncoder:
    """A sentence-transformers model: the mean of its tokens, at unit length."""

    def __init__(self, repository: str, device: torch.device) -> None:
        from transformers import AutoModel, AutoTokenizer

        folder = fetch(repository, *SENTENCE_FILES)
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = _pretrained(AutoModel, folder, device)
        self.model.requires_grad_(False).to(device)

    def __call__(self, texts: Sequence[str]) -> tuple[Tensor, list[Tensor]]:
        """Sentence vectors [texts, width], and each text's tokens, on the CPU."""
        batch = self.tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt")
        hidden = self.model(**batch.to(self.model.device)).last_hidden_state.float().cpu()
        tokens = [
            row[mask] for row, mask in zip(hidden, batch.attention_mask.bool().cpu(), strict=True)
        ]
        return F.normalize(torch.stack([row.mean(0) for row in tokens]), dim=-1), tokens
