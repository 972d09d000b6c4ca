"""Starting the adapter as a linear probe, which a short training then only has to improve."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from amr_core.encoders.builtin.adapter import Adapter
from amr_core.training.adapter.shards import SHARD, STEPS_PER_DEVIATION, Mixtures
from amr_core.training.adapter.texts import TrainingTexts, frame_targets

MOST_MIXTURES = 8192


@torch.no_grad()
def start_as_probe(adapter: Adapter, mixtures: Mixtures, texts: TrainingTexts) -> None:
    """Give the commonest sounds a joint channel each, fitted by ridge regression on both sides."""
    weights = dict(adapter.named_parameters())
    entry, joint, text, correction = (
        weights[f"{name}.weight"] for name in ("audio.0", "audio.6", "text", "text_correction.3")
    )
    clips_of = (texts.targets[:, : texts.sounds] == 1).sum(0)
    count = min(texts.sounds, adapter.config.width, adapter.config.joint_width)
    sounds = clips_of.argsort(descending=True, stable=True)[:count]
    for weight in weights.values():  # the rest starts small, so that the probe dominates
        if weight.ndim == 2:
            weight.mul_(0.5)
    for weight in (entry, joint, text, correction):
        weight.mul_(0.4)
    entry[:count] = _audio_probe(mixtures, texts)[sounds]
    joint.diagonal().add_(0.6)
    text[:count] = _text_probe(texts)[sounds]


def _audio_probe(mixtures: Mixtures, texts: TrainingTexts) -> Tensor:
    """[sounds, audio width], each at unit variance over half seconds of the mixtures."""
    count = min(len(mixtures), MOST_MIXTURES)
    covariance = cross = torch.zeros(())
    for indices in np.array_split(np.arange(count), parts := -(-count // SHARD)):
        features, clips, presence = mixtures.batch(indices)
        target, _ = frame_targets(texts.targets[clips, : texts.sounds].float(), presence)
        x, y = (
            F.avg_pool1d(frames.mT, 5).mT.flatten(0, 1)
            for frames in (features / STEPS_PER_DEVIATION, target)
        )
        covariance = covariance + x.T @ x / (len(x) * parts)
        cross = cross + x.T @ (y - y.mean(0)) / (len(x) * parts)
    weights = ridge(covariance, cross, 0.1)
    return weights / (((weights @ covariance) * weights).sum(1, keepdim=True).sqrt() + 1e-6)


def _text_probe(texts: TrainingTexts) -> Tensor:
    """[sounds, text width]: from a wording to its sound."""
    membership = F.one_hot(
        torch.repeat_interleave(torch.tensor(texts.counts[: texts.sounds]))
    ).float()
    x = texts.vectors[: len(membership)] * texts.vectors.shape[1] ** 0.5
    weights = ridge(x.T @ x / len(x), x.T @ (membership / membership.sum(0).sqrt()) / len(x), 0.3)
    return 8 * weights / (x @ weights.T).norm(dim=1).mean()


def ridge(covariance: Tensor, cross: Tensor, penalty: float) -> Tensor:
    return torch.linalg.solve(covariance + penalty * torch.eye(len(covariance)), cross).T
