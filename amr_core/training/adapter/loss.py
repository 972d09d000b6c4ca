"""The frame-wise sigmoid loss of the built-in encoder."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from amr_core.encoders.builtin.adapter import Adapter
from amr_core.runtime.devices import autocast
from amr_core.training.adapter.texts import frame_targets


def frame_loss(
    adapter: Adapter,
    features: Tensor,  # [n, frames, audio width], standardised
    sentences: Tensor,  # [texts, text width]
    targets: Tensor,  # [n, events, texts]
    presence: Tensor,  # [n, events, frames]
    dropout: float,
) -> Tensor:
    device = features.device
    target, unknown = frame_targets(targets.to(device), presence.to(device))
    # Noise on the sentences carries what is learnt over to wordings that training lacks.
    noise = 0.5 * torch.randn_like(sentences) / sentences.shape[1] ** 0.5
    kept = F.dropout(torch.ones(len(features), 1, features.shape[2]), dropout)
    # On 100 frames, plain attention is several times as fast to differentiate.
    with autocast(device), sdpa_kernel(SDPBackend.MATH):
        frames = adapter.embed_audio(features * kept.to(features))
        vectors, scale, bias = adapter.embed_text(F.normalize(sentences + noise, dim=-1).to(device))
    logits = frames @ (vectors.T * scale) + bias
    # A text is false nearly everywhere, so its true frames count for more.
    weight = torch.where(target > 0, 1 + 2 * target, 1 - unknown)
    loss = F.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    return loss / logits.shape[:2].numel()
