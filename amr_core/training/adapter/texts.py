"""The texts that the built-in encoder is trained with, and their truth."""

import string
from collections.abc import Collection, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from amr_core.encoders.builtin.sentences import SentenceEncoder
from amr_core.training.soundscapes.bank import Clip
from amr_core.training.soundscapes.vocabulary import certain, possible, vocabulary, with_manner

NEAR_SYNONYM = 0.6  # cosine between sentences above which one is no negative for the other
SAME_WORDING = 0.75  # and above which only one of them is stored with the adapter
NO_TARGET = -1.0  # in place of a target
RESEMBLANCE = 0.25  # the target of a sound on the clips that it resembles
NONSENSE = 200  # random strings, which are false of every clip


def embed_all(sentences: SentenceEncoder, texts: Sequence[str]) -> Tensor:
    """[texts, width]. Texts of like length share a batch, which then needs little padding."""
    order = torch.tensor([len(text) for text in texts]).argsort(stable=True)
    parts = [sentences([texts[row] for row in rows])[0] for rows in order.split(64)]
    return torch.cat(parts)[order.argsort()]


def sound_targets(clips: Sequence[Clip]) -> Tensor:
    """[clips, sounds of the vocabulary]: from 0 to 1, or NO_TARGET."""
    sounds = list(vocabulary())
    true = _table([certain(clip.sounds) for clip in clips], sounds)
    maybe = _table([possible(clip.sounds | clip.doubtful) for clip in clips], sounds)
    resembled = true @ _table([sound.resembles for sound in vocabulary().values()], sounds).T
    return torch.where(true > 0, 1, torch.where(resembled > 0, RESEMBLANCE, NO_TARGET * maybe))


def frame_targets(targets: Tensor, presence: Tensor) -> tuple[Tensor, Tensor]:
    """Each frame's target and how far it is unknown, both [n, frames, texts].

    `targets` is [n, events, texts] and `presence` [n, events, frames].
    """
    target = (presence.mT @ targets.clamp(min=0)).clamp_(max=1)
    return target, (presence.mT @ (targets == NO_TARGET).float()).clamp_(max=1)


class TrainingTexts:
    """Every text that training asks with, and its target on each clip.

    A topic is a sound of the vocabulary, with many wordings; nonsense; or one text of a clip's.
    """

    def __init__(self, clips: Sequence[Clip], sentences: SentenceEncoder, rng: Generator) -> None:
        taught = [[t for t in s.says if t not in s.held_out] for s in vocabulary().values()]
        clip_texts = sorted({text for clip in clips for text in clip.texts})
        topics = [[*says, *(with_manner(text, rng) for text in says)] for says in taught]
        topics += [[_nonsense(rng) for _ in range(NONSENSE)], *([text] for text in clip_texts)]
        self.vectors = embed_all(sentences, [text for topic in topics for text in topic])
        self.sounds = len(taught)
        self.counts = np.array(list(map(len, topics)))
        self.firsts = np.cumsum(self.counts) - self.counts
        groups = self.vectors.split(self.counts.tolist())
        plain = torch.cat([group[: len(group) // 2] for group in groups[: self.sounds]])
        self.known = plain[(plain @ plain.T).tril(-1).amax(1) < SAME_WORDING]

        by_sound = sound_targets(clips)
        named = _table([clip.sounds for clip in clips], list(vocabulary()))  # [clips, sounds]
        has_text = _table([clip.texts for clip in clips], clip_texts)  # [clips, clip texts]
        centres = F.normalize(torch.stack([group.mean(0) for group in groups]), dim=-1)
        alike = has_text @ (centres[self.sounds + 1 :] @ centres.T > NEAR_SYNONYM).float()
        # The cosine decides about sounds only for clips that the vocabulary does not cover.
        by_sound[(alike[:, : self.sounds] > 0) & ~named.any(1, keepdim=True)] = NO_TARGET
        unknown = alike[:, self.sounds + 1 :] + (by_sound != 0).float() @ (named.T @ has_text)
        by_text = torch.where(has_text > 0, 1, NO_TARGET * (unknown > 0))
        targets = torch.cat([F.pad(by_sound, (0, 1)), by_text], dim=1)
        self.targets = F.pad(targets, (0, 0, 0, 1)).half()  # the last row is for clip -1

    def ask(self, clips: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
        """Sentence vectors [texts, width] for a batch, and their targets [n, events, texts]."""
        true = (self.targets[clips.unique()] == 1).any(0).nonzero()[:, 0].numpy()
        # Every sound once, the true topics once more, and some nonsense.
        topics = np.r_[np.arange(self.sounds), true, [self.sounds] * 8]
        texts = self.firsts[topics] + rng.integers(self.counts[topics])
        return self.vectors[texts], self.targets[clips.flatten()][:, topics].float().unflatten(
            0, clips.shape
        )


def _table(rows: Sequence[Collection[str]], columns: Sequence[str]) -> Tensor:
    """[rows, columns], 1 where a row holds the column's name."""
    index, table = {name: i for i, name in enumerate(columns)}, torch.zeros(len(rows), len(columns))
    for row, names in zip(table, rows, strict=True):
        row[[index[name] for name in names]] = 1
    return table


def _nonsense(rng: Generator) -> str:
    letters = list(string.ascii_lowercase)
    return " ".join(
        "".join(rng.choice(letters, size)) for size in rng.integers(2, 9, rng.integers(1, 4))
    )
