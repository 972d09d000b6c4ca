"""A query that has been read and embedded, and can be put to any recording."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from amr_core.core.recording import Recording
from amr_core.core.results import Result
from amr_core.core.spans import Array
from amr_core.encoders.base import TextFeatures
from amr_core.ensemble.members import Ensemble, HeadAnswers
from amr_core.evidence.reading import Verify, reading_of
from amr_core.evidence.relevance import combine
from amr_core.query.grammar import Query


@dataclass(frozen=True, eq=False)
class QuerySearch:
    ensemble: Ensemble
    encoder: str
    query: Query
    # Pooled with the other wordings, and then without them if a member reads that. For examples,
    # only None.
    embeddings: tuple[TextFeatures | None, ...]
    logits_of: Callable[[Recording], Array]  # [embeddings, query.texts, steps]
    threshold: float
    wordings: tuple[str, ...]
    interpretation: str
    notices: tuple[str, ...]
    verify: Verify | None = None

    def __call__(self, recording: Recording, logits: Array | None = None) -> Result:
        logits = self.logits_of(recording) if logits is None else logits
        return search_together(recording, {self: logits})[self]

    def can_match(self, logits: Array) -> NDArray[np.bool_]:
        """A mask [steps] that every match overlaps. No head runs, so it screens an archive.

        Silence and a bare negation depend on all of a recording, so their mask is full.
        """
        ceiling = self.ensemble.ceiling(combine(self.query, logits[0]))
        return self.query.needs_whole_recording | (ceiling >= self.threshold)


def search_together(
    recording: Recording, logits: dict[QuerySearch, Array]
) -> dict[QuerySearch, Result]:
    """Each query's result, from its logits. The heads answer all of them in the same passes."""
    readings = {
        search: [
            reading_of(recording, search.query, text, rows, search.verify)
            for text, rows in zip(search.embeddings, logits[search], strict=True)
        ]
        for search in logits
    }
    answers: HeadAnswers = {}
    for ensemble in {search.ensemble for search in readings}:
        asking = [s for s in readings if s.ensemble is ensemble and not s.query.is_silence]
        answers |= ensemble.head_answers([each for search in asking for each in readings[search]])
    return {
        search: replace(
            search.ensemble.answer(each[0], search.encoder, each[-1], search.threshold, answers),
            wordings=search.wordings,
            interpretation=search.interpretation,
            notices=search.notices,
        )
        for search, each in readings.items()
    }
