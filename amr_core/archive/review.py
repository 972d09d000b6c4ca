"""Marking a search's moments right or wrong, which re-ranks the rest."""

from collections.abc import Sequence
from dataclasses import replace
from heapq import nlargest

import numpy as np
import torch

from amr_core.core import limits
from amr_core.core.errors import AmrError
from amr_core.core.results import Moment, Result, by_score
from amr_core.core.spans import Array
from amr_core.evidence.foreground import shipped_embedding
from amr_core.evidence.likeness import Profile
from amr_core.formats.survey import FileResult
from amr_core.query.examples import AnyQuery, Example, ExampleQuery
from amr_core.query.verdicts import Belief

MOST_CANDIDATES = 500
_LONGEST = 30  # seconds of a moment that are compared, from its middle

_Key = tuple[str, float, float]


class Review:
    """The best candidates of a search, matches and guesses, and the verdicts on them.

    Making it reads each file's features once. After that no file is read and no head runs, so a
    verdict takes milliseconds however large the archive.
    """

    def __init__(
        self, query: AnyQuery, results: Result | FileResult | Sequence[Result | FileResult]
    ) -> None:
        results = results if isinstance(results, Sequence) else [results]
        self._query = ExampleQuery(words=query) if isinstance(query, str) else query
        candidates = (moment for result in results for moment in result.candidates)
        best = {*map(_key, nlargest(MOST_CANDIDATES, candidates, key=lambda m: m.score))}
        self._moments: list[Moment] = []
        self._examples: list[Example] = []
        for result in results:
            if moments := [moment for moment in result.candidates if _key(moment) in best]:
                recording = result.recording
                self._moments += moments
                self._examples += [Example.of(recording, *_middle(moment)) for moment in moments]
        self._rows = {_key(moment): row for row, moment in enumerate(self._moments)}
        self._verdicts: dict[int, bool] = {}
        scores = np.array([moment.score for moment in self._moments])
        self._prior = self._belief = Belief.around(scores, _covariance(self._examples))

    def mark(self, moment: Moment, right: bool | None) -> None:
        """Give a verdict, change it, or withdraw it with None."""
        if (row := self._rows.get(_key(moment))) is None:
            raise AmrError(f"That moment is not among this search's best {MOST_CANDIDATES}.")
        self._verdicts.pop(row, None)
        if right is not None:
            self._verdicts[row] = bool(right)
        self._belief = self._prior.given(self._verdicts)

    @property
    def verdicts(self) -> dict[Moment, bool]:
        """In the order given."""
        return {self._moments[row]: right for row, right in self._verdicts.items()}

    @property
    def remaining(self) -> list[Moment]:
        """The candidates without a verdict, best first, with scores that allow for the verdicts."""
        return by_score(self._rescored(self._unmarked))

    def most_informative(self, count: int = 1) -> list[Moment]:
        """The moments whose verdicts would teach most."""
        return self._rescored(self._belief.most_informative(self._unmarked, count))

    @property
    def query(self) -> ExampleQuery:
        """The query with the latest verdicts as examples, to search with again or to save."""
        room = limits.EXAMPLES - len(self._query.examples)
        latest = [*reversed(self._verdicts.items())][:room]
        like = [self._examples[row] for row, right in latest if right]
        unlike = [self._examples[row] for row, right in latest if not right]
        query = self._query
        return replace(query, like=[*query.like, *like], unlike=[*query.unlike, *unlike])

    @property
    def _unmarked(self) -> list[int]:
        return [row for row in range(len(self._moments)) if row not in self._verdicts]

    def _rescored(self, rows: list[int]) -> list[Moment]:
        scores = self._belief.probabilities.tolist()
        return [replace(self._moments[row], score=scores[row]) for row in rows]


def _key(moment: Moment) -> _Key:
    return moment.file, moment.start, moment.end


def _middle(moment: Moment) -> tuple[float, float]:
    spare = max(0, moment.end - moment.start - _LONGEST) / 2
    return moment.start + spare, moment.end - spare


def _covariance(examples: Sequence[Example]) -> Array:
    """[n, n]: how far two moments' logits err together."""
    if not examples:
        return np.zeros((0, 0))
    profiles = [Profile.of(each, shipped_embedding(each.excerpt.encoder)) for each in examples]
    frames, timbres = (
        torch.stack([getattr(profile, name) for profile in profiles]).double().numpy()
        for name in ("distinct", "timbre")
    )
    return 1 + 16 * np.exp(1.5 * (frames @ frames.T - 1) + 1.5 * (timbres @ timbres.T - 1))
