"""One query heard against one recording: everything that members are made from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.nn import functional as F

from amr_core.curves import grid_steps, resample
from amr_core.encoders.base import Encoder, TextFeatures
from amr_core.heads.backdrop import Backdrop, backdrop_of
from amr_core.heads.config import HeadConfig
from amr_core.heads.evidence import LOWEST, Evidence, to_logits
from amr_core.heads.inputs import HeadInput, portable_input, raw_input
from amr_core.recording import Recording
from amr_core.spans import Array
from amr_core.wordings import Query

WORDING_WEIGHT = 0.5  # beside 1 for the query itself
_FRAMES_AT_ONCE = 2**11
_backdrops: WeakKeyDictionary[Recording, Backdrop] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Reading:
    recording: Recording
    text: TextFeatures  # a row for each of the query's texts
    evidence: Evidence

    def input_for(self, config: HeadConfig) -> HeadInput:
        if config.inputs == "portable":
            return portable_input(self.evidence)
        return raw_input(self.recording, self.text, config)


@torch.inference_mode()
def pool(
    embed: Callable[[Sequence[str]], TextFeatures], query: Query, wordings: Sequence[str] = ()
) -> TextFeatures:
    """A row for each of `query.texts`; the rows of the whole query are pooled with `wordings`."""
    # Heads that read raw text learn for themselves what "without" means.
    texts = list(dict.fromkeys([*query.texts, query.text, *wordings]))
    embedded = embed(texts)
    mix = torch.eye(len(texts))[[texts.index(text) for text in query.texts]]
    whole = torch.tensor([text == query.wanted for text in query.texts])
    for wording in wordings:
        mix[whole, texts.index(wording)] += WORDING_WEIGHT
    mix /= mix.sum(1, keepdim=True)
    tokens = torch.cat([embedded.tokens[texts.index(text)] for text in (query.text, *wordings)])
    vectors = F.normalize(mix @ embedded.vectors, dim=-1)
    return TextFeatures(vectors, mix @ embedded.scale, mix @ embedded.bias, [tokens])


@torch.inference_mode()
def relevance_logits(encoder: Encoder, recording: Recording, text: TextFeatures) -> Array:
    """[texts, steps] at GRID_RATE; flat for an encoder that does not align audio with text."""
    steps = grid_steps(recording.duration)
    if not encoder.aligned:
        return np.full((len(text.vectors), steps), LOWEST, np.float32)
    blocks = torch.from_numpy(recording.frames).split(_FRAMES_AT_ONCE)
    relevance = torch.cat([encoder.relevance(block.float(), text) for block in blocks], dim=1)
    return resample(to_logits(relevance.numpy()), recording.frame_rate, steps)


def read(encoder: Encoder, recording: Recording, query: Query, text: TextFeatures) -> Reading:
    return reading_of(recording, query, text, relevance_logits(encoder, recording, text))


def reading_of(recording: Recording, query: Query, text: TextFeatures, logits: Array) -> Reading:
    if (backdrop := _backdrops.get(recording)) is None:
        backdrop = _backdrops[recording] = backdrop_of(recording)
    logits = np.where(backdrop.silent, np.float32(LOWEST), logits)
    return Reading(recording, text, Evidence(query, logits, backdrop))
