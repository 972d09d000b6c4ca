"""Training the built-in encoder's adapter with a frame-wise sigmoid loss."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from pydantic import BaseModel, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from amr_core.encoders.builtin.adapter import Adapter, AdapterConfig
from amr_core.encoders.builtin.backbones import load_backbone
from amr_core.encoders.builtin.sentences import SentenceEncoder
from amr_core.ensemble.manifest import Share
from amr_core.runtime.devices import autocast, fast_dtype
from amr_core.runtime.digests import text_digest
from amr_core.runtime.weights import save_weights
from amr_core.training.adapter.probe import start_as_probe
from amr_core.training.adapter.shards import (
    STEPS_PER_DEVIATION,
    backbone_features,
    mixture,
    store_mixtures,
)
from amr_core.training.adapter.texts import TRUE, UNKNOWN, Captions
from amr_core.training.loop import Schedule, fit
from amr_core.training.soundscapes.bank import ClipBank


class EncoderRecipe(BaseModel, extra="forbid"):
    audio_model: str = "openai/whisper-base+facebook/dinov2-small"
    text_model: str = "sentence-transformers/all-mpnet-base-v2"
    width: PositiveInt = 320
    mixtures: PositiveInt
    seed: int = 0
    probe: bool = False  # start as a linear probe, which learns rare sounds sooner
    dropout: Share = 0.25  # of the backbone's features
    schedule: Schedule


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
    sample = torch.cat(list(backbone_features(backbone, mixes, device))).flatten(0, 1)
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
    if recipe.probe:
        start_as_probe(adapter, mixtures, captions)
    dtype = fast_dtype(device)

    def losses(indices: np.ndarray, rng: Generator) -> dict[str, Tensor]:
        features, clips, presence = mixtures.batch(indices)
        texts, truth = captions.ask(clips, rng)
        # Noise on the sentences carries what is learnt over to wordings that training lacks.
        texts = F.normalize(texts + 0.5 * torch.randn_like(texts) / text_width**0.5, dim=-1)
        kept = F.dropout(torch.ones(len(features), 1, config.audio_width), recipe.dropout)
        features = features.to(device, dtype).mul_((kept / STEPS_PER_DEVIATION).to(device, dtype))
        with autocast(device):
            frames = adapter.embed_audio(features)
            vectors, scale, bias = adapter.embed_text(texts.to(device))
        logits = frames @ (vectors.T * scale) + bias
        return {"frames": frame_loss(logits, truth.to(device), presence.to(device))}

    fit(adapter, losses, len(mixtures), recipe.schedule, recipe.seed, trained.parent)
    save_weights(trained, "encoder", asdict(config), adapter.state_dict())
    return trained
