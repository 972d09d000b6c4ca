"""Lowering the logits of sounds that were common in training, and raising those of rare ones.

Training teaches the bias that speech and music are nearly everywhere, and a sheep nowhere. A user's
query says no such thing. FLAM's unbiased score corrects for the same.
"""

import numpy as np
import torch

from amr_core.encoders.builtin.adapter import BIAS_UNIT, Adapter
from amr_core.training.adapter.probe import ridge
from amr_core.training.adapter.shards import Mixtures
from amr_core.training.adapter.texts import TrainingTexts

RAREST = 1e-3  # share of frames; the logits of rarer sounds are raised no further


@torch.no_grad()
def reduce_priors(adapter: Adapter, mixtures: Mixtures, texts: TrainingTexts, share: float) -> None:
    """Take `share` of each sound's log prior out of the bias, by regression on its wordings."""
    targets = texts.targets[:, : texts.sounds].clamp(min=0).float()
    shares = [
        shard["presence"].float().mean(2).flatten() @ targets[shard["clips"].flatten()]
        for shard in mixtures.shards
    ]
    log_prior = (torch.stack(shares).sum(0) / len(mixtures) + RAREST).log()
    by_sound = share * (log_prior.median() - log_prior) / BIAS_UNIT
    # The topic after the sounds is nonsense, whose bias stays.
    change = torch.from_numpy(np.repeat(np.r_[by_sound, 0], texts.counts[: texts.sounds + 1]))
    sentences = texts.vectors[: len(change)] * texts.vectors.shape[1] ** 0.5
    device, last = adapter.mean.device, adapter.text_correction.get_parameter("3.weight")
    hidden = adapter.eval().text_correction[:-1](sentences.to(device)).cpu()
    x = torch.cat([sentences, hidden], 1)
    (weights,) = ridge(x.T @ x / len(x), x.T @ change.float()[:, None] / len(x), 0.02).to(device)
    adapter.text.weight[-1] += weights[: sentences.shape[1]]
    last[-1] += weights[sentences.shape[1] :]
