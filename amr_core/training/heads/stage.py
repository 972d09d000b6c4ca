"""One stage of a head's training."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from amr_core.core.errors import AmrError
from amr_core.core.spans import best_first
from amr_core.evaluation.metrics import score
from amr_core.evidence.relevance import EVIDENCE_VERSION
from amr_core.heads.config import HeadConfig
from amr_core.heads.inputs import collate, head_input, on_device
from amr_core.heads.model import QDDETR
from amr_core.heads.running import HeadGroup
from amr_core.runtime.devices import autocast
from amr_core.training.corpus import LabelledQuery, hold_out
from amr_core.training.heads.losses import LossWeights, head_losses
from amr_core.training.heads.sampling import Sampler
from amr_core.training.loop import fit
from amr_core.training.recipe import Stage


def sized_for(config: HeadConfig, example: LabelledQuery) -> HeadConfig:
    audio, text = head_input(example.reading, config).window(slice(0, 1))
    widths = {"audio_width": audio.shape[1], "text_width": text.shape[1]}
    return config.model_copy(update=widths | {"evidence": EVIDENCE_VERSION})


def train_stage(
    head: QDDETR,
    corpora: Mapping[str, Sequence[LabelledQuery]],
    stage: Stage,
    weights: LossWeights,
    seed: int,
    folder: Path,
    device: torch.device,
) -> None:
    config = head.config
    passes = {example: stage.data[name] for name in stage.data for example in corpora[name]}
    training, held = hold_out(list(passes), stage.holdout)
    sampler = Sampler(training, config, stage)
    if not any(len(example.windows) for example in sampler.examples):
        raise AmrError(f"No query of {', '.join(stage.data)} has a window to learn from.")
    odds = np.array([passes[example] for example in sampler.examples])
    per_epoch = max(1, round(odds.sum()))
    if stage.rebalance_lengths:
        odds = odds * sampler.length_odds()
    cumulative = np.cumsum(odds) / odds.sum()

    def losses(places: np.ndarray, rng: Generator) -> dict[str, Tensor]:
        # An epoch's places are spread evenly over the odds, so equal odds visit each example once.
        chosen = cumulative.searchsorted((places + rng.random(len(places))) / per_epoch)
        paired, single, negatives = [], [], []
        for example in (sampler.examples[min(i, len(odds) - 1)] for i in chosen):
            window, spans, stretch = sampler.window(example, rng)
            wanted = rng.random() < weights.negative_share
            if wanted and (negative := sampler.negative(example, stretch, rng)):
                paired.append((window, spans))
                negatives.append((negative, spans[:0]))
            else:
                single.append((window, spans))
        windows, truths = zip(*paired, *single, *negatives, strict=True)
        batch = on_device(collate(windows, config), device)
        with autocast(device):
            output = head(batch)
        return head_losses(output, batch.audio_valid, truths, len(negatives), config, weights)

    def mean_average_precision(candidate: nn.Module) -> float:
        assert isinstance(candidate, QDDETR)
        group = HeadGroup({"": candidate}, device)
        answers = (
            group([head_input(e.reading, config)], e.recording.duration)[0][""] for e in held
        )
        return score([best_first(a.spans) for a in answers], [e.windows for e in held])["mAP"]

    fit(
        head.to(device),
        losses,
        per_epoch,
        stage,
        seed,
        folder,
        mean_average_precision if held else None,
    )
