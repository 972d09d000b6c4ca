"""Training the built-in encoder's adapter with a frame-wise sigmoid loss."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from pydantic import BaseModel, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from amr_core.cache import text_digest
from amr_core.checkpoints import save_weights
from amr_core.encoders.adapter import Adapter, AdapterConfig
from amr_core.encoders.backbones import SentenceEncoder, load_backbone
from amr_core.hardware import autocast, fast_dtype
from amr_core.training.clips import ClipBank
from amr_core.training.loop import Schedule, fit
from amr_core.training.mixtures import (
    STEPS_PER_DEVIATION,
    backbone_features,
    mixture,
    store_mixtures,
)
from amr_core.training.vocabulary import certain, possible, vocabulary, with_manner

NEAR_SYNONYM = 0.6  # cosine between sentences above which one is no negative for the other
FALSE, UNKNOWN, TRUE = 0, 1, 2


class EncoderRecipe(BaseModel, extra="forbid"):
    audio_model: str = "openai/whisper-base"
    text_model: str = "sentence-transformers/all-mpnet-base-v2"
    width: PositiveInt = 320
    mixtures: PositiveInt
    seed: int = 0
    schedule: Schedule


class Captions:
    """Every text that training asks with, and whether it is true of each clip.

    A topic is a sound of the vocabulary, with many wordings, or one text of a clip's own.
    """

    def __init__(self, bank: ClipBank, sentences: SentenceEncoder, rng: Generator) -> None:
        sounds = list(vocabulary())
        own = sorted({text for clip in bank.clips for text in clip.texts})
        wordings = [
            [text for phrase in sound.says for text in (phrase, with_manner(phrase, rng))]
            for sound in vocabulary().values()
        ] + [[text] for text in own]
        texts = [text for topic in wordings for text in topic]
        batches = (texts[first : first + 32] for first in range(0, len(texts), 32))
        self.vectors = torch.cat([sentences(batch)[0] for batch in batches])
        self.sounds = len(sounds)
        self.counts = np.array(list(map(len, wordings)))
        self.firsts = np.cumsum(self.counts) - self.counts

        def table(rows: list, columns: list[str]) -> Tensor:
            return torch.tensor([[name in row for name in columns] for row in rows]).float()

        named = table([clip.sounds for clip in bank.clips], sounds)  # [clips, sounds]
        true = table([certain(clip.sounds) for clip in bank.clips], sounds)
        maybe = table([possible(clip.sounds | clip.doubtful) for clip in bank.clips], sounds)
        owns = table([set(clip.texts) for clip in bank.clips], own)  # [clips, own texts]
        topics = torch.stack([group.mean(0) for group in self.vectors.split(self.counts.tolist())])
        topics = F.normalize(topics, dim=-1)
        alike = owns @ (topics[self.sounds :] @ topics.T > NEAR_SYNONYM).float()  # [clips, topics]
        alike[named.any(1), : self.sounds] = 0  # the vocabulary knows better than the cosine
        unknown = alike + torch.cat([maybe, maybe @ (named.T @ owns)], dim=1)
        truth = torch.where(torch.cat([true, owns], dim=1) > 0, TRUE, (unknown > 0).int())
        self.truth = F.pad(truth, (0, 0, 0, 1)).to(torch.int8)  # the last row is for clip -1

    def ask(self, clips: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
        """Sentence vectors [texts, width] for a batch, and their truth [n, events, texts]."""
        truth = self.truth[clips]
        own = (truth[..., self.sounds :] == TRUE).flatten(0, 1).any(0).nonzero()[:, 0].numpy()
        topics = np.r_[np.tile(np.arange(self.sounds), 2), self.sounds + own]
        texts = self.firsts[topics] + rng.integers(self.counts[topics])
        return self.vectors[texts], truth[..., topics]


def frame_loss(logits: Tensor, truth: Tensor, presence: Tensor) -> Tensor:
    """Logits [n, frames, texts], truth [n, events, texts], presence [n, events, frames]."""
    target = (presence.mT @ (truth == TRUE).float()).clamp(max=1)
    doubt = (presence.mT @ (truth == UNKNOWN).float()).clamp(max=1)
    # A text is false nearly everywhere, so its true frames count for more.
    weight = torch.maximum(1 - doubt, 1 + 2 * target - (target == 0).float())
    loss = F.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    return loss / logits.shape[:2].numel()


def train_encoder(recipe: EncoderRecipe, bank: ClipBank, work: Path, device: torch.device) -> Path:
    """The adapter's weights, trained now unless they already were."""
    trained = work / f"adapter-{text_digest(recipe, bank.identity)[:8]}" / "encoder.safetensors"
    if trained.exists():
        return trained
    rng = np.random.default_rng(recipe.seed)
    torch.manual_seed(recipe.seed)
    backbone = load_backbone(recipe.audio_model, device)
    sentences = SentenceEncoder(recipe.text_model, device)
    mixes = [mixture(bank, rng) for _ in range(min(64, recipe.mixtures))]
    sample = torch.cat(list(backbone_features(backbone, mixes))).flatten(0, 1)
    text_width = sentences.model.config.hidden_size
    config = AdapterConfig(
        recipe.audio_model, recipe.text_model, sample.shape[1], text_width, recipe.width
    )
    adapter = Adapter(config).to(device)
    adapter.mean, adapter.deviation = sample.mean(0), sample.std(0) + 0.02
    source = text_digest(recipe.audio_model, recipe.mixtures, recipe.seed, bank.identity)
    folder = work / f"mixtures-{source[:8]}"
    mixtures = store_mixtures(bank, backbone, adapter, recipe.mixtures, recipe.seed, folder)
    captions = Captions(bank, sentences, rng)
    dtype = fast_dtype(device)

    def losses(indices: np.ndarray, rng: Generator) -> dict[str, Tensor]:
        features, clips, presence = mixtures.batch(indices)
        texts, truth = captions.ask(clips, rng)
        # Noise on the sentences carries what is learnt over to wordings that training lacks.
        texts = F.normalize(texts + 0.5 * torch.randn_like(texts) / text_width**0.5, dim=-1)
        kept = F.dropout(torch.ones(len(features), 1, config.audio_width), 0.25)
        features = features.to(device, dtype) * (kept / STEPS_PER_DEVIATION).to(device, dtype)
        with autocast(device):
            frames = adapter.embed_audio(features)
            vectors, scale, bias = adapter.embed_text(texts.to(device))
        logits = frames @ (vectors.T * scale) + bias
        return {"frames": frame_loss(logits, truth.to(device), presence.to(device))}

    fit(adapter, losses, len(mixtures), recipe.schedule, recipe.seed, trained.parent)
    save_weights(trained, "encoder", asdict(config), adapter.state_dict())
    return trained
