"""The texts that the built-in encoder is trained with, and their truth."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from amr_core.encoders.builtin.sentences import SentenceEncoder
from amr_core.training.soundscapes.bank import ClipBank
from amr_core.training.soundscapes.vocabulary import certain, possible, vocabulary, with_manner

NEAR_SYNONYM = 0.6  # cosine between sentences above which one is no negative for the other
FALSE, UNKNOWN, TRUE = 0, 1, 2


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
