"""Search by example: a curve for the ensemble, and then a score for each span that it finds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import ceil
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy.special import expit

from amr_core.core.curves import grid_steps, maxima_between, means_between
from amr_core.core.recording import GRID_RATE, Recording
from amr_core.core.spans import Array
from amr_core.evidence.foreground import Foreground, shipped_embedding
from amr_core.evidence.likeness import Profile, Template
from amr_core.evidence.matcher import GAIN, MATCHER, Matcher
from amr_core.evidence.reading import Reading
from amr_core.evidence.relevance import HIGHEST, LOWEST, MEANING
from amr_core.evidence.silence import is_digital_silence
from amr_core.evidence.verifier import VERIFIER, Verifier, curve_features, likeness_features
from amr_core.query.examples import Example, ExampleQuery
from amr_core.runtime.files import WEIGHTS
from amr_core.runtime.threads import thread_map
from amr_core.runtime.weights import load_weights

_CHUNK, _MARGIN = 600, 25  # seconds; the margin holds all that a step's logit depends on
_WORDS_WEIGHT = 0.6

_templates: WeakKeyDictionary[ExampleQuery, Template] = WeakKeyDictionary()
_foregrounds: WeakKeyDictionary[Recording, list[Foreground]] = WeakKeyDictionary()


@cache
def shipped_matcher() -> Matcher:
    return load_weights(WEIGHTS / MATCHER, "matcher", Matcher)


@cache
def shipped_verifier() -> Verifier:
    return load_weights(WEIGHTS / VERIFIER, "verifier", Verifier)


@dataclass(frozen=True)
class ExampleSearch:
    """`words` gives the curve of the query's words on any recording, if it has words."""

    query: ExampleQuery
    words: Callable[[Recording], Array] | None = None

    def logits(self, recording: Recording) -> Array:
        """The relevance curve, [steps]."""
        logits: Array
        if self.query.like:
            logits = self._matched(recording) + self._from_words(recording)
        else:
            assert self.words
            logits = self.words(recording)
            if self.query.unlike:
                logits = np.minimum(logits, -self._matched(recording))
        logits[is_digital_silence(recording)] = LOWEST
        return logits.clip(LOWEST, HIGHEST).astype(np.float32)

    @torch.inference_mode()
    def verify(self, reading: Reading, spans: Array) -> Array:
        """The probabilities [n] that the ensemble's spans [n, 3] are right."""
        if not self.query.like:
            return spans[:, 2]
        from_words, logits = self._from_words(reading.recording), np.zeros(len(spans))
        by_curve = curve_features(reading.evidence.curves[MEANING] - from_words, spans)
        chunks = spans[:, :2].mean(1) // _CHUNK
        for chunk, around in enumerate(_foregrounds_of(reading.recording)):
            if len(rows := np.flatnonzero(chunks == chunk)):
                within = (spans[rows, :2] - _first_second(chunk)).clip(min=0)
                features = likeness_features(self._template, around, within), by_curve[rows]
                logits[rows] = shipped_verifier()(torch.cat(features, dim=1)).numpy()
        logits += means_between(from_words, spans[:, 0], spans[:, 1]) / GAIN
        return expit(logits) * (spans[:, 2] > 0)  # the ensemble gives digital silence 0

    @property
    @torch.inference_mode()
    def _template(self) -> Template:
        """Of `like`; of `unlike` if that is all there is."""
        query = self.query
        if (template := _templates.get(query)) is None:
            embedding = shipped_embedding(query.examples[0].excerpt.encoder)
            sides = filter(None, (query.like, query.unlike))
            profiles = ([Profile.of(example, embedding) for example in side] for side in sides)
            template = _templates[query] = Template(*profiles)
        return template

    def _matched(self, recording: Recording) -> Array:
        matcher, template, foregrounds = (
            shipped_matcher(),
            self._template,
            _foregrounds_of(recording),
        )

        @torch.inference_mode()
        def curve(chunk: int) -> Array:
            logits = matcher.curve(template.channels(foregrounds[chunk]))
            first = (chunk * _CHUNK - _first_second(chunk)) * GRID_RATE
            return logits[first : first + _CHUNK * GRID_RATE]

        curves = list(thread_map(curve, range(len(foregrounds))))
        return np.concatenate(curves)[: grid_steps(recording.duration)]

    def _from_words(self, recording: Recording) -> Array:
        """Words count as far as the encoder finds them true of the examples themselves."""
        if not (words := self.words):
            return np.zeros(grid_steps(recording.duration), np.float32)
        trust = expit(np.median([_peak(words(each.excerpt), each) for each in self.query.like[:5]]))
        return trust * _WORDS_WEIGHT * words(recording).clip(-8, 4)


def _peak(curve: Array, example: Example) -> float:
    start, end = np.array([[example.start], [example.end]]) - example.offset
    return float(maxima_between(curve, start, end)[0])


def _first_second(chunk: int) -> int:
    return max(0, chunk * _CHUNK - _MARGIN)


def _foregrounds_of(recording: Recording) -> list[Foreground]:
    """One for each chunk, with its margins. No query changes them, so they are kept."""
    if (foregrounds := _foregrounds.get(recording)) is None:
        embedding = shipped_embedding(recording.encoder)

        def foreground(chunk: int) -> Foreground:
            end = (chunk + 1) * _CHUNK + _MARGIN
            return Foreground.of(recording.excerpt(_first_second(chunk), end), embedding)

        chunks = range(ceil(recording.duration / _CHUNK))
        foregrounds = _foregrounds[recording] = list(thread_map(foreground, chunks))
    return foregrounds
