"""Fine-tuning the backbone together with its trained adapter, on mixtures that are each new."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from pydantic import PositiveInt
from torch import Tensor, nn

from amr_core.core.errors import AmrError
from amr_core.encoders.builtin.adapter import Adapter
from amr_core.encoders.builtin.backbones import backbone_class
from amr_core.ensemble.manifest import Share
from amr_core.runtime.devices import fast_dtype, int8_is_faster
from amr_core.runtime.fast_layers import freeze
from amr_core.training.adapter.loss import frame_loss
from amr_core.training.adapter.shards import events, mixture
from amr_core.training.adapter.texts import TrainingTexts
from amr_core.training.loop import Schedule, fit
from amr_core.training.soundscapes.bank import ClipBank


class BackboneRecipe(Schedule):
    steps: PositiveInt  # in each epoch
    layers: str = "dino."  # how the names of the linear layers to update begin
    rank: PositiveInt = 32
    dropout: Share = 0.25


def fit_backbone(
    start: Adapter,
    bank: ClipBank,
    texts: TrainingTexts,
    recipe: BackboneRecipe,
    seed: int,
    folder: Path,
) -> Adapter:
    """An adapter like `start` with updates to its backbone."""
    device, model = start.mean.device, start.config.audio_model
    backbone = backbone_class(model)(model, fast_dtype(device)).requires_grad_(False).to(device)
    updated = {
        name: list(layer.weight.shape)
        for name, layer in backbone.named_modules()
        if isinstance(layer, nn.Linear) and name.startswith(recipe.layers)
    }
    if not updated:
        raise AmrError(f"No linear layer of {model} has a name that begins '{recipe.layers}'.")
    for name, part in backbone.named_children():
        if not any(layer.startswith(f"{name}.") for layer in updated):
            freeze(part, device, int8=int8_is_faster(device, fast_dtype(device)))
    torch.manual_seed(seed)
    adapter = Adapter(replace(start.config, updated=updated, rank=recipe.rank)).to(device)
    adapter.load_state_dict(start.state_dict(), strict=False)
    adapter.updates.attach(backbone)

    def losses(indices: np.ndarray, rng: Generator) -> dict[str, Tensor]:
        mixes = [mixture(bank, rng) for _ in indices]
        windows = torch.from_numpy(np.stack([mix.samples for mix in mixes])).to(device)
        # Two windows at a time stay in a CPU's cache.
        features = torch.cat([adapter.standardise(backbone(pair)) for pair in windows.split(2)])
        clips, presence = events(mixes, bank.clips, backbone.framing.frames)
        asked, targets = texts.ask(clips, rng)
        return {"frames": frame_loss(adapter, features, asked, targets, presence, recipe.dropout)}

    fit(adapter, losses, recipe.steps * recipe.batch, recipe, seed + 1, folder)
    return adapter
