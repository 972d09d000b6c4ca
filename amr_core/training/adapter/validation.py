"""How well an adapter tells present sounds from absent ones, in mixtures of unseen clips."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from amr_core.encoders.builtin.adapter import Adapter
from amr_core.encoders.builtin.sentences import SentenceEncoder
from amr_core.runtime.devices import autocast
from amr_core.training.adapter.shards import STEPS_PER_DEVIATION, Mixtures
from amr_core.training.adapter.texts import embed_all, frame_targets, sound_targets
from amr_core.training.soundscapes.bank import Clip
from amr_core.training.soundscapes.vocabulary import vocabulary


class Validation:
    """Asks for every sound in every mixture, by a held-out wording if it has one."""

    def __init__(
        self, clips: Sequence[Clip], mixtures: Mixtures, sentences: SentenceEncoder
    ) -> None:
        wordings = [(sound.held_out or sound.says)[0] for sound in vocabulary().values()]
        self.texts = embed_all(sentences, wordings)
        self.features, events, presence = mixtures.batch(np.arange(len(mixtures)))
        targets = F.pad(sound_targets(clips), (0, 0, 0, 1))[events]
        target, unknown = (part.amax(1) for part in frame_targets(targets, presence))
        self.present, self.absent = target > 0.9, (target == 0) & (unknown == 0)  # [n, sounds]

    @torch.no_grad()
    def peak_logits(self, adapter: Adapter) -> Tensor:
        """[mixtures, sounds]."""
        device, peaks = adapter.mean.device, []
        vectors, scale, bias = adapter.embed_text(self.texts.to(device))
        for features in self.features.split(64):
            with autocast(device):
                frames = adapter.embed_audio(features.to(device) / STEPS_PER_DEVIATION)
            peaks.append((frames @ (vectors.T * scale) + bias).amax(1).cpu())
        return torch.cat(peaks)

    def neutral_logit(self, peaks: Tensor, false_alarms: float) -> float:
        """The logit that this share of the absent sounds reaches in a mixture."""
        return float(np.quantile(peaks[self.absent], 1 - false_alarms))

    def recall(self, adapter: Adapter, false_alarms: float) -> float:
        """The share of the present sounds that reach that logit, as a mean over sounds."""
        peaks = self.peak_logits(adapter)
        found = self.present & (peaks > self.neutral_logit(peaks, false_alarms))
        return float((found.sum(0) / self.present.sum(0)).nanmean())
