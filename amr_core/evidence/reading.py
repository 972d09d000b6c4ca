"""One query on one recording: everything that members are made from."""

from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import ndimage

from amr_core.core.curves import grid_steps, resample
from amr_core.core.recording import Recording
from amr_core.core.spans import Array
from amr_core.encoders.base import Encoder, TextFeatures
from amr_core.evidence.acoustics import Acoustics, acoustics_of
from amr_core.evidence.relevance import HIGHEST, LOWEST, Evidence, to_logits
from amr_core.evidence.silence import is_digital_silence, silence_logits
from amr_core.query.grammar import Query, is_silence

# For examples: the ensemble's spans [n, 3] to their final scores [n].
Verify = Callable[["Reading", Array], Array]

_FRAMES_AT_ONCE = 2**11
_acoustics: WeakKeyDictionary[Recording, Acoustics] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Reading:
    recording: Recording
    text: TextFeatures | None  # a row for each of the query's phrases; None for examples
    evidence: Evidence
    verify: Verify | None = None


@torch.inference_mode()
def relevance_logits(encoder: Encoder, recording: Recording, text: TextFeatures) -> Array:
    """[rows of `text`, steps] at GRID_RATE; flat if the encoder does not align audio with text."""
    steps = grid_steps(recording.duration)
    if not encoder.aligned:
        return np.full((len(text.vectors), steps), LOWEST, np.float32)
    blocks = torch.from_numpy(recording.frames).split(_FRAMES_AT_ONCE)
    relevance = torch.cat([encoder.relevance(block.float(), text) for block in blocks], dim=1)
    logits = to_logits(relevance.numpy())
    if encoder.median_frames > 1:
        logits = ndimage.median_filter(logits, (1, encoder.median_frames), mode="nearest")
    return resample(logits, recording.frame_rate, steps)


def query_logits(encoder: Encoder, recording: Recording, query: Query, text: TextFeatures) -> Array:
    """[query.texts, steps]: for each text, the highest logit among its options."""
    logits = relevance_logits(encoder, recording, text)
    logits[:, is_digital_silence(recording)] = LOWEST
    if silences := [row for row, phrase in enumerate(query.phrases) if is_silence(phrase)]:
        logits[silences] = silence_logits(recording).clip(LOWEST, HIGHEST)
    firsts = np.cumsum([len(options) for options in query.options[:-1]])
    return np.stack([options.max(0) for options in np.split(logits, firsts)])


def read(encoder: Encoder, recording: Recording, query: Query, text: TextFeatures) -> Reading:
    return reading_of(recording, query, text, query_logits(encoder, recording, query, text))


def reading_of(
    recording: Recording,
    query: Query,
    text: TextFeatures | None,
    logits: Array,
    verify: Verify | None = None,
) -> Reading:
    if (acoustics := _acoustics.get(recording)) is None:
        acoustics = _acoustics[recording] = acoustics_of(recording)
    return Reading(recording, text, Evidence(query, logits, acoustics), verify)
