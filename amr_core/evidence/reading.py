"""One query heard against one recording: everything that members are made from."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch

from amr_core.core.curves import grid_steps, resample
from amr_core.core.recording import Recording
from amr_core.core.spans import Array
from amr_core.encoders.base import Encoder, TextFeatures
from amr_core.evidence.acoustics import Acoustics, acoustics_of
from amr_core.evidence.relevance import LOWEST, Evidence, to_logits
from amr_core.query.grammar import Query

_FRAMES_AT_ONCE = 2**11
_acoustics: WeakKeyDictionary[Recording, Acoustics] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Reading:
    recording: Recording
    text: TextFeatures  # a row for each of the query's texts
    evidence: Evidence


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
    if (acoustics := _acoustics.get(recording)) is None:
        acoustics = _acoustics[recording] = acoustics_of(recording)
    logits = np.where(acoustics.silent, np.float32(LOWEST), logits)
    return Reading(recording, text, Evidence(query, logits, acoustics))
