"""Training the built-in encoder's adapter with a frame-wise sigmoid loss."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from pydantic import BaseModel, PositiveInt
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from amr_core.encoders.builtin.adapter import Adapter, AdapterConfig
from amr_core.encoders.builtin.backbones import load_backbone
from amr_core.encoders.builtin.sentences import SentenceEncoder
from amr_core.ensemble.manifest import Share
from amr_core.runtime.devices import autocast, fast_dtype
from amr_core.runtime.digests import text_digest
from amr_core.runtime.files import ADAPTER
from amr_core.runtime.weights import save_weights
from amr_core.training.adapter.probe import start_as_probe
from amr_core.training.adapter.shards import (
    STEPS_PER_DEVIATION,
    Mixtures,
    backbone_features,
    mixture,
    store_mixtures,
)
from amr_core.training.adapter.texts import TrainingTexts, frame_targets
from amr_core.training.adapter.validation import Validation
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
    validation: PositiveInt = 64  # mixtures of the heads' clips, which pick the best epoch
    # The share of absent sounds that score over 0.5 somewhere in a mixture; it sets the bias.
    false_alarms: Share = 0.02
    schedule: Schedule


def frame_loss(logits: Tensor, target: Tensor, unknown: Tensor) -> Tensor:
    """All three are [n, frames, texts]."""
    # A text is false nearly everywhere, so its true frames count for more.
    weight = torch.where(target > 0, 1 + 2 * target, 1 - unknown)
    loss = F.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    return loss / logits.shape[:2].numel()


def train_adapter(
    recipe: EncoderRecipe, bank: ClipBank, unseen: ClipBank, work: Path, device: torch.device
) -> Path:
    """The adapter's weights, trained now unless they already were."""
    trained = work / f"adapter-{text_digest(recipe, bank.identity)[:8]}" / ADAPTER
    if trained.exists():
        return trained
    rng = np.random.default_rng(recipe.seed)
    torch.manual_seed(recipe.seed)
    backbone = load_backbone(recipe.audio_model, device)
    sentences = SentenceEncoder(recipe.text_model, device)
    mixes = [mixture(bank, rng) for _ in range(min(64, recipe.mixtures))]
    sample = torch.cat(list(backbone_features(backbone, mixes, device))).flatten(0, 1)
    texts = TrainingTexts(bank.clips, sentences, rng)
    known_texts, text_width = texts.known.shape
    config = AdapterConfig(
        recipe.audio_model,
        recipe.text_model,
        sample.shape[1],
        text_width,
        recipe.width,
        known_texts=known_texts,
    )
    adapter = Adapter(config)
    adapter.mean, adapter.deviation = sample.mean(0), sample.std(0) + 0.02
    adapter.known = texts.known
    adapter.to(device)

    def stored(clips: ClipBank, count: int) -> Mixtures:
        source = text_digest(recipe.audio_model, count, recipe.seed, clips.identity)
        folder = work / f"mixtures-{source[:8]}"
        return store_mixtures(clips, backbone, adapter, count, recipe.seed, folder)

    mixtures = stored(bank, recipe.mixtures)
    validation = Validation(unseen.clips, stored(unseen, recipe.validation), sentences)
    if recipe.probe:
        start_as_probe(adapter, mixtures, texts)
    fit_adapter(adapter, mixtures, texts, validation, recipe, trained.parent)
    peaks = validation.peak_logits(adapter)
    adapter.shift_logits(-validation.neutral_logit(peaks, recipe.false_alarms))
    save_weights(trained, "encoder", asdict(config), adapter.state_dict())
    return trained


def fit_adapter(
    adapter: Adapter,
    mixtures: Mixtures,
    texts: TrainingTexts,
    validation: Validation,
    recipe: EncoderRecipe,
    folder: Path,
) -> None:
    device, config = adapter.mean.device, adapter.config
    dtype = fast_dtype(device)

    def losses(indices: np.ndarray, rng: Generator) -> dict[str, Tensor]:
        features, clips, presence = mixtures.batch(indices)
        asked, targets = texts.ask(clips, rng)
        target, unknown = frame_targets(targets.to(device), presence.to(device))
        # Noise on the sentences carries what is learnt over to wordings that training lacks.
        asked = F.normalize(asked + 0.5 * torch.randn_like(asked) / config.text_width**0.5, dim=-1)
        kept = F.dropout(torch.ones(len(features), 1, config.audio_width), recipe.dropout)
        features = features.to(device, dtype).mul_((kept / STEPS_PER_DEVIATION).to(device, dtype))
        # On 100 frames, plain attention is several times as fast to differentiate.
        with autocast(device), sdpa_kernel(SDPBackend.MATH):
            frames = adapter.embed_audio(features)
            vectors, scale, bias = adapter.embed_text(asked.to(device))
        return {"frames": frame_loss(frames @ (vectors.T * scale) + bias, target, unknown)}

    recall = partial(validation.recall, false_alarms=recipe.false_alarms)
    fit(adapter, losses, len(mixtures), recipe.schedule, recipe.seed, folder, recall)
