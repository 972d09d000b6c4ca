"""Training the built-in encoder's adapter with a frame-wise sigmoid loss."""

import logging
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from pydantic import BaseModel, PositiveInt
from torch import Tensor

from amr_core.encoders.builtin.adapter import Adapter, AdapterConfig
from amr_core.encoders.builtin.backbones import load_backbone
from amr_core.encoders.builtin.sentences import SentenceEncoder
from amr_core.ensemble.manifest import Share
from amr_core.runtime.devices import fast_dtype, int8_is_faster
from amr_core.runtime.digests import text_digest
from amr_core.runtime.files import ADAPTER
from amr_core.runtime.weights import save_weights
from amr_core.training.adapter.backbone import BackboneRecipe, fit_backbone
from amr_core.training.adapter.loss import frame_loss
from amr_core.training.adapter.priors import reduce_priors
from amr_core.training.adapter.probe import start_as_probe
from amr_core.training.adapter.shards import (
    STEPS_PER_DEVIATION,
    Mixtures,
    backbone_features,
    mixture,
    store_mixtures,
)
from amr_core.training.adapter.texts import TrainingTexts
from amr_core.training.adapter.validation import Validation
from amr_core.training.loop import Schedule, fit
from amr_core.training.soundscapes.bank import ClipBank

log = logging.getLogger(__name__)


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
    backbone: BackboneRecipe | None = None  # to fine-tune it afterwards
    prior_removed: Share = 0  # of the advantage in logits that common sounds gain in training


def train_adapter(
    recipe: EncoderRecipe, bank: ClipBank, unseen: ClipBank, work: Path, device: torch.device
) -> Path:
    """The adapter's weights, trained now unless they already were."""

    def folder(name: str, *later_fields: str) -> Path:
        """A step's own, which the fields of later steps do not change."""
        fields = recipe.model_dump(exclude=set(later_fields))
        return work / f"{name}-{text_digest(fields, bank.identity, unseen.identity)[:8]}"

    trained = folder("encoder") / ADAPTER
    if trained.exists():
        return trained
    seed = recipe.seed
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    int8 = int8_is_faster(device, fast_dtype(device))
    backbone = load_backbone(recipe.audio_model, device, int8=int8)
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
        source = text_digest(recipe.audio_model, count, seed, clips.identity)
        return store_mixtures(
            clips, backbone, adapter, count, seed, work / f"mixtures-{source[:8]}"
        )

    log.info("Encoding the mixtures.")
    mixtures = stored(bank, recipe.mixtures)
    validation = Validation(unseen.clips, stored(unseen, recipe.validation), sentences)
    log.info("Training the adapter.")
    if recipe.probe:
        start_as_probe(adapter, mixtures, texts)
    first = folder("adapter", "backbone", "prior_removed")
    fit_adapter(adapter, mixtures, texts, validation, recipe, first)
    if recipe.backbone:
        log.info("Fine-tuning the backbone.")
        second = folder("backbone", "prior_removed")
        adapter = fit_backbone(adapter, bank, texts, recipe.backbone, seed, second)
        tuned = load_backbone(recipe.audio_model, device, int8=int8, updates=adapter.updates)
        again = store_mixtures(unseen, tuned, adapter, recipe.validation, seed, second / "mixtures")
        validation = Validation(unseen.clips, again, sentences)
    if recipe.prior_removed:
        reduce_priors(adapter, mixtures, texts, recipe.prior_removed)
    peaks = validation.peak_logits(adapter)
    adapter.shift_logits(-validation.neutral_logit(peaks, recipe.false_alarms))
    recall = validation.recall(adapter, recipe.false_alarms)
    log.info("The encoder finds %.1f%% of the sounds in the validation mixtures.", 100 * recall)
    save_weights(trained, "encoder", asdict(adapter.config), adapter.state_dict())
    return trained


def fit_adapter(
    adapter: Adapter,
    mixtures: Mixtures,
    texts: TrainingTexts,
    validation: Validation,
    recipe: EncoderRecipe,
    folder: Path,
) -> None:
    device = adapter.mean.device

    def losses(indices: np.ndarray, rng: Generator) -> dict[str, Tensor]:
        features, clips, presence = mixtures.batch(indices)
        features = features.to(device, fast_dtype(device)).div_(STEPS_PER_DEVIATION)
        asked, targets = texts.ask(clips, rng)
        return {"frames": frame_loss(adapter, features, asked, targets, presence, recipe.dropout)}

    recall = partial(validation.recall, false_alarms=recipe.false_alarms)
    fit(adapter, losses, len(mixtures), recipe.schedule, recipe.seed, folder, recall)
