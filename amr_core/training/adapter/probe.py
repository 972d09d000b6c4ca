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
    sounds = _commonest(adapter, texts)
    _start_audio(adapter, mixtures, texts, torch.eye(len(sounds), adapter.config.joint_width))
    weights = dict(adapter.text_correction.named_parameters())
    weights["0.weight"].mul_(0.5)
    for weight in (adapter.text.weight, weights["3.weight"]):
        weight.mul_(0.2)
    adapter.text.weight[: len(sounds)] = _text_probe(texts)[sounds]


@torch.no_grad()
def start_audio_as_probe(adapter: Adapter, mixtures: Mixtures, texts: TrainingTexts) -> None:
    """The same for a new audio network beside a trained text network."""
    names = texts.vectors[texts.firsts[_commonest(adapter, texts)]]
    vectors = adapter.eval().embed_text(names.to(adapter.mean.device))[0].cpu()
    _start_audio(adapter, mixtures, texts, ridge(vectors.T @ vectors, vectors.T, 0.3))


def _commonest(adapter: Adapter, texts: TrainingTexts) -> Tensor:
    clips_of = (texts.targets[:, : texts.sounds] == 1).sum(0)
    count = min(adapter.config.width, adapter.config.joint_width)
    return clips_of.argsort(descending=True, stable=True)[:count]


def _start_audio(
    adapter: Adapter, mixtures: Mixtures, texts: TrainingTexts, directions: Tensor
) -> None:
    """`directions` [sounds, joint width] are where the commonest sounds lie."""
    weights = dict(adapter.audio.named_parameters())
    for weight in weights.values():  # the rest starts small, so that the probe dominates
        if weight.ndim == 2:
            weight.mul_(0.5)
    entry, joint = weights["0.weight"].mul_(0.4), weights["6.weight"].mul_(0.4)
    entry[: len(directions)] = _audio_probe(mixtures, texts)[_commonest(adapter, texts)]
    joint[:, : len(directions)] += 0.6 * directions.T.to(joint.device)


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
