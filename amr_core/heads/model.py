"""QD-DETR: audio tokens attend to the text, then slots refine anchors into scored spans."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.heads.config import HeadConfig
from amr_core.heads.layers import (
    DecoderLayer,
    EncoderLayer,
    mlp,
    sinusoids,
    to_anchors,
    to_ends,
)
from amr_core.runtime.fast_layers import ConvBlock
from amr_core.runtime.weights import load_weights, save_weights


class Batch(NamedTuple):
    audio: Tensor  # [batch, tokens, patch * audio_width]
    audio_valid: Tensor  # [batch, tokens], bool
    text: Tensor  # [batch, words, text_width]
    text_valid: Tensor  # [batch, words], bool


class Output(NamedTuple):
    spans: Tensor  # [decoder layers, batch, slots, 2]: start and end, in tokens
    logits: Tensor  # [decoder layers, batch, slots]
    saliency: Tensor  # [batch, tokens * patch], logits
    proposals: Tensor  # [batch, tokens or 0, 3]: each token's start, end and logit


def _projection(width: int, config: HeadConfig) -> nn.Sequential:
    # A norm would erase the absolute levels that portable evidence carries.
    entry = nn.Identity() if config.inputs == "portable" else nn.LayerNorm(width)
    return nn.Sequential(
        *(entry, nn.Dropout(config.input_dropout), nn.Linear(width, config.width), nn.ReLU()),
        *(nn.LayerNorm(config.width), nn.Dropout(config.input_dropout)),
        nn.Linear(config.width, config.width),
    )


class QDDETR(nn.Module):
    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.audio_input = _projection(config.patch * config.audio_width, config)
        self.text_input = _projection(config.text_width, config)
        self.local = nn.ModuleList(ConvBlock(width, 3**i) for i in range(config.local_layers))
        self.cross = nn.ModuleList(EncoderLayer(config) for _ in range(config.cross_layers))
        self.encoder = nn.ModuleList(EncoderLayer(config) for _ in range(config.self_layers))
        self.global_token = nn.Parameter(torch.randn(width))
        self.frame_saliency = nn.Linear(width, config.patch * width)
        self.global_saliency = nn.Linear(width, width)

        if config.proposals:
            self.propose = mlp(width, width, 3)
        else:
            self.anchors = nn.Parameter(torch.randn(config.slots, 2) - torch.tensor([0, 1.5]))
        # One row for each slot, so that later training can divide the slots into length classes.
        self.slot_content = nn.Parameter(torch.zeros(config.slots, width))
        self.decoder = nn.ModuleList(
            DecoderLayer(config, first=i == 0) for i in range(config.decoder_layers)
        )
        self.anchor_embedding = mlp(width, width, width)
        self.place_scale = mlp(width, width, width)
        self.place_focus = mlp(width, width, 1)
        self.refine, self.span = (mlp(width, width, width, 2) for _ in range(2))
        self.norm = nn.LayerNorm(width)
        self.score = nn.Linear(width, 1)
        for network in (self.refine, self.span):  # begin by leaving the anchors where they are
            for parameter in network[-1].parameters():
                nn.init.zeros_(parameter)

    def forward(self, batch: Batch) -> Output:
        width, valid = self.config.width, batch.audio_valid
        audio, text = self.audio_input(batch.audio), self.text_input(batch.text)
        centres = torch.arange(audio.shape[1], device=audio.device) + 0.5
        positions = sinusoids(centres, width).to(audio.dtype)
        mask = None if valid.all() else valid  # most windows are full, and masking takes time
        for block in self.local:
            audio = block(audio if mask is None else audio * mask[..., None])
        for layer in self.cross:
            audio = layer(audio, positions, batch.text_valid, text)
        audio = torch.cat([self.global_token.to(audio).expand(len(audio), 1, -1), audio], dim=1)
        with_summary = None if mask is None else F.pad(mask, (1, 0), value=True)
        for layer in self.encoder:
            audio = layer(audio, F.pad(positions, (0, 0, 1, 0)), with_summary)
        summary, audio = audio[:, 0], audio[:, 1:]
        saliency = self._saliency(audio, summary)

        slots = self.slot_content.to(audio).expand(len(audio), -1, -1)
        if self.config.proposals:
            proposals = self._proposals(audio, centres)
            chosen = self._choose(proposals.detach(), valid)[..., None]
            anchors = to_anchors(proposals.detach()[..., :2].gather(1, chosen.expand(-1, -1, 2)))
            slots = slots + audio.gather(1, chosen.expand(-1, -1, width))
        else:
            proposals = saliency.new_zeros(len(audio), 0, 3)
            anchors = self.anchors.float().sigmoid() * valid.sum(1)[:, None, None]
        return Output(*self._decode(slots, anchors, audio, positions, mask), saliency, proposals)

    def _saliency(self, audio: Tensor, summary: Tensor) -> Tensor:
        """Each step's projection against the global token's, [batch, tokens * patch]."""
        width, frames = self.config.width, self.frame_saliency
        target = self.global_saliency(summary) / width**0.5
        # (W x + b) . g equals x . (W'g) + b . g, which spares projecting every token.
        probes = torch.einsum("bo,poi->bpi", target, frames.weight.view(-1, width, width))
        offsets = target @ frames.bias.view(-1, width).T
        return (audio.float() @ probes.float().mT + offsets[:, None]).flatten(1)

    def _proposals(self, audio: Tensor, centres: Tensor) -> Tensor:
        left, right, logit = self.propose(audio).float().unbind(-1)
        # A distance can be slightly negative: a short moment need not cover its token's centre.
        left, right = ((1.5 * side + 1).clamp(-4, 6).exp() - 0.4 for side in (left, right))
        end = torch.maximum(centres + right, centres - left + 0.1)
        return torch.stack([centres - left, end, logit - 2], dim=-1)

    def _choose(self, proposals: Tensor, valid: Tensor) -> Tensor:
        """The token behind each slot, [batch, slots]: the best that no better one repeats."""
        start, end, logit = (part.contiguous() for part in proposals.unbind(-1))
        priority, share = logit.sigmoid() - 8 * ~valid, 0.375 * (end - start)
        # Two spans have an IoU over 0.6 when they share over 0.375 of their summed lengths.
        excess = end[:, None].minimum(end[..., None])  # [batch, tokens, tokens]
        excess.sub_(start[:, None].maximum(start[..., None])).sub_(share[:, None])
        excess = excess.sub_(share[..., None]).minimum(priority[:, None] - priority[..., None])
        priority = priority - 1.0 * (excess.amax(-1) > 0)
        seconds = (end - start) * self.config.token_seconds
        classes = length_classes(seconds, self.config)
        chosen = []
        for length_class in range(len(self.config.length_bounds) + 1):
            count = self.config.slot_classes.count(length_class)
            chosen.append((priority - 2.0 * (classes != length_class)).topk(count).indices)
        # With more slots than tokens, the last token serves again.
        return torch.cat(chosen, dim=1).minimum(valid.sum(1, keepdim=True) - 1)

    def _decode(
        self, slots: Tensor, anchors: Tensor, audio: Tensor, positions: Tensor, valid: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        spans, logits = [], []
        for depth, layer in enumerate(self.decoder):
            both_ends = sinusoids(to_ends(anchors), self.config.width // 2).flatten(2)
            places = sinusoids(anchors[..., 0], self.config.width).to(slots.dtype)
            if depth:
                places = places * self.place_scale(slots)
            # A narrow anchor attends sharply to its place; a wide one, broadly.
            focus = 4 * self.place_focus(slots).sigmoid() / (1 + anchors[..., 1:]).sqrt()
            embedded = self.anchor_embedding(both_ends.to(slots.dtype))
            slots = layer(slots, embedded, places * focus.to(slots.dtype), audio, positions, valid)
            anchors = _moved(anchors, self.refine(slots))
            normed = self.norm(slots)
            spans.append(to_ends(_moved(anchors, self.span(normed))))
            logits.append(self.score(normed)[..., 0].float() - 2)
        return torch.stack(spans), torch.stack(logits)

    def save(self, path: Path) -> None:
        save_weights(path, "head", self.config.model_dump(), self.state_dict())

    @classmethod
    def load(cls, path: Path) -> "QDDETR":
        return load_weights(path, "head", lambda **config: cls(HeadConfig(**config)))


def length_classes(seconds: Tensor, config: HeadConfig) -> Tensor:
    return (seconds[..., None] > seconds.new_tensor(config.length_bounds)).sum(-1)


def _moved(anchors: Tensor, change: Tensor) -> Tensor:
    """Shift and stretch (centre, width) anchors in proportion to their width."""
    (centre, width), (shift, stretch) = anchors.unbind(-1), change.float().unbind(-1)
    return torch.stack(
        [centre + 0.3 * shift * width, width * (0.5 * stretch).clamp(-4, 4).exp()], -1
    )
