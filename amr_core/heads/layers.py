"""QD-DETR's layers. Positions and spans are measured in audio tokens."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from amr_core.heads.config import HeadConfig
from amr_core.runtime.fast_layers import attention


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """[...] to [..., width]."""
    rates = 1.5 * 300 ** -torch.linspace(0, 1, width // 2, device=positions.device)
    angles = positions[..., None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def mlp(*widths: int) -> nn.Sequential:
    pairs = pairwise(widths)
    return nn.Sequential(*[part for pair in pairs for part in (nn.Linear(*pair), nn.ReLU())][:-1])


def span_iou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of (start, end) spans that broadcast."""
    (a, b), (c, d) = first.unbind(-1), second.unbind(-1)
    shared = (torch.minimum(b, d) - torch.maximum(a, c)).clamp(min=0)
    union = (b - a + d - c - shared).clamp(min=1e-6)
    hull = (torch.maximum(b, d) - torch.minimum(a, c)).clamp(min=1e-6)
    return shared / union, shared / union - 1 + union / hull


def to_ends(anchors: Tensor) -> Tensor:
    """(centre, width) to (start, end)."""
    centre, width = anchors.unbind(-1)
    return torch.stack([centre - width / 2, centre + width / 2], dim=-1)


def to_anchors(spans: Tensor) -> Tensor:
    start, end = spans.unbind(-1)
    return torch.stack([(start + end) / 2, end - start], dim=-1)


class AttentionBlock(nn.Module):
    """Attention over projected queries, keys and values, then a residual and a norm."""

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.heads = config.attention_heads
        self.out = nn.Linear(config.width, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, x: Tensor, q: Tensor, k: Tensor, v: Tensor, valid: Tensor | None) -> Tensor:
        """`valid` [batch, keys] marks the keys that are not padding."""
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (q, k, v))
        bias = None if valid is None else torch.where(valid, 0, -torch.inf).to(q)[:, None, None]
        attended = attention(q, k, v, bias)
        return self.norm(x + self.dropout(self.out(attended.transpose(1, 2).flatten(2))))


class FeedForward(nn.Module):
    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(config.width, config.feed_forward),
            nn.PReLU(),
            nn.Linear(config.feed_forward, config.width),
            nn.Dropout(config.dropout),
        )
        self.norm = nn.LayerNorm(config.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.layers(x))


class EncoderLayer(nn.Module):
    """Audio attends to text if that is given, and otherwise to itself."""

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(config.width, config.width) for _ in range(3))
        self.attention = AttentionBlock(config)
        self.feed_forward = FeedForward(config)

    def forward(
        self, audio: Tensor, positions: Tensor, valid: Tensor | None, text: Tensor | None = None
    ) -> Tensor:
        positioned = audio + positions
        keys, values = (positioned, audio) if text is None else (text, text)
        audio = self.attention(audio, self.q(positioned), self.k(keys), self.v(values), valid)
        return self.feed_forward(audio)


class DecoderLayer(nn.Module):
    """DAB-DETR's layer: slots attend to each other, then to the audio by content and position."""

    def __init__(self, config: HeadConfig, first: bool) -> None:
        super().__init__()
        width = config.width
        self.heads = config.attention_heads
        self.slot_content = nn.Linear(width, 3 * width)
        self.slot_anchor = nn.Linear(width, (3 if first else 2) * width)
        self.among_slots = AttentionBlock(config)
        self.query_content, self.query_place, self.key_place = (
            nn.Linear(width, width) for _ in range(3)
        )
        self.audio_content = nn.Linear(width, 2 * width)
        self.to_audio = AttentionBlock(config)
        self.feed_forward = FeedForward(config)

    def forward(
        self,
        slots: Tensor,  # [batch, slots, width], as are the next two
        anchors: Tensor,
        places: Tensor,
        audio: Tensor,
        positions: Tensor,
        valid: Tensor | None,
    ) -> Tensor:
        q, k, v = self.slot_content(slots).chunk(3, dim=-1)
        q_anchor, k_anchor, *first = self.slot_anchor(anchors).split(slots.shape[-1], dim=-1)
        slots = self.among_slots(slots, q + q_anchor, k + k_anchor, v, None)

        q = self.query_content(slots)
        k, v = self.audio_content(audio).chunk(2, dim=-1)
        k_place = self.key_place(positions).expand_as(k)
        if first:  # the slots have little content yet, so their anchors stand in
            q, k = q + first[0], k + k_place
        q, k = self._concatenate(q, self.query_place(places)), self._concatenate(k, k_place)
        return self.feed_forward(self.to_audio(slots, q, k, v, valid))

    def _concatenate(self, content: Tensor, place: Tensor) -> Tensor:
        """Join within each attention head, so that content and position score separately."""
        parts = [part.unflatten(-1, (self.heads, -1)) for part in (content, place)]
        return torch.cat(parts, dim=-1).flatten(2)
