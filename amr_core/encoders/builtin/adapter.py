"""The trained part of the built-in encoder: it brings audio frames and sentences into one space."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.builtin.updates import Updates
from amr_core.runtime.fast_layers import ConvBlock

BIAS_UNIT = 0.3  # logits for each unit of the text network's last output


@dataclass(frozen=True)
class AdapterConfig:
    audio_model: str
    text_model: str
    audio_width: int
    text_width: int
    width: int = 320
    joint_width: int = 256
    known_texts: int = 0  # how many sentence vectors of its training it keeps
    updated: dict[str, list[int]] = field(default_factory=dict)  # the backbone's fine-tuned layers
    rank: int = 0  # of their updates


class Adapter(nn.Module):
    mean: Tensor
    deviation: Tensor
    known: Tensor  # [known_texts, text_width]

    def __init__(self, config: AdapterConfig) -> None:
        super().__init__()
        self.config = config
        width, joint = config.width, config.joint_width
        self.register_buffer("mean", torch.zeros(config.audio_width))
        self.register_buffer("deviation", torch.ones(config.audio_width))
        known = torch.zeros(config.known_texts, config.text_width)
        self.register_buffer("known", known, persistent=config.known_texts > 0)
        self.updates = Updates(config.updated, config.rank)
        self.audio = nn.Sequential(
            nn.Linear(config.audio_width, width),
            ConvBlock(width, 1),
            ConvBlock(width, 2),
            nn.TransformerEncoderLayer(
                width, 4, 2 * width, 0.0, "gelu", batch_first=True, norm_first=True
            ),
            ConvBlock(width, 1),
            nn.LayerNorm(width),
            nn.Linear(width, joint),
        )
        self.text = nn.Linear(config.text_width, joint + 2)
        self.text_correction = nn.Sequential(
            nn.Linear(config.text_width, 512), nn.GELU(), nn.Dropout(0.3), nn.Linear(512, joint + 2)
        )

    def standardise(self, features: Tensor) -> Tensor:
        return ((features - self.mean) / self.deviation).clamp(-6, 6)

    def embed_audio(self, standardised: Tensor) -> Tensor:
        """[batch, frames, audio_width] to unit frames [batch, frames, joint_width]."""
        return F.normalize(self.audio(standardised).float(), dim=-1)

    def embed_text(self, sentences: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Unit sentence vectors [texts, text_width] to unit vectors, scales and biases."""
        sentences = sentences * sentences.shape[-1] ** 0.5
        out = (self.text(sentences) + self.text_correction(sentences)).float()
        scale = 14 * (0.1 * out[:, -2]).exp()
        return F.normalize(out[:, :-2], dim=-1), scale, BIAS_UNIT * out[:, -1] - 6

    def familiarity(self, sentences: Tensor) -> Tensor:
        """[texts]: the cosine of each unit sentence vector with the nearest known one."""
        return (sentences @ self.known.T).amax(1)

    @torch.no_grad()
    def shift_logits(self, amount: float) -> None:
        self.text.bias[-1] += amount / BIAS_UNIT
