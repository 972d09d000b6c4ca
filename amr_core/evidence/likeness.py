"""The relevance curve of a query by example."""

from collections.abc import Sequence

import numpy as np

from amr_core.core.curves import grid_steps, resample
from amr_core.core.recording import Recording
from amr_core.core.spans import Array
from amr_core.evidence.relevance import HIGHEST, LOWEST
from amr_core.query.examples import Example, ExampleQuery


def example_logits(recording: Recording, query: ExampleQuery, words: Array | None) -> Array:
    """[steps]. `words` is the curve of the query's words, if it has any."""
    curves = [words] if words is not None else []
    curves += [_logits(recording, query.like)] if query.like else []
    logits = np.mean(curves, axis=0)
    if query.unlike:
        logits = np.minimum(logits, -_logits(recording, query.unlike))
    return logits.clip(LOWEST, HIGHEST)


def _logits(recording: Recording, examples: Sequence[Example]) -> Array:
    target = np.zeros(recording.frames.shape[1], np.float32)
    for each in examples:
        first, stop = (np.array([each.start, each.end]) - each.offset) * recording.frame_rate
        target += each.excerpt.frames[int(first) : int(stop) + 1].mean(0, dtype=np.float32)
    cosine = recording.frames.astype(np.float32) @ (target / np.linalg.norm(target))
    return resample(20 * (cosine - 0.7), recording.frame_rate, grid_steps(recording.duration))
