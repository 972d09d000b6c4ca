"""Searching only the stretches of a recording that can hold a match."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from amr_core.core.recording import GRID_RATE, Recording, joined
from amr_core.core.results import Moment, Result
from amr_core.core.spans import runs
from amr_core.formats.survey import FileInfo, FileResult
from amr_core.query.examples import AnyQuery
from amr_core.retriever import Retriever

# The shipped heads' windows start at these steps in any search, and one stretch on either side
# holds all the context that they read.
STRETCH = 50  # seconds
_LARGEST_SHARE = 0.6  # of a recording; beyond it, screening saves too little

Search = Callable[[Recording], Sequence[Moment]]


@dataclass
class QuerySearch:
    """One query, put to one recording after another."""

    retriever: Retriever
    query: AnyQuery
    wordings: Sequence[str]
    threshold: float | None
    _template: FileResult | None = None  # holds what the results of all files share

    def whole(self, recording: Recording) -> Result:
        return self.retriever.search(recording, self.query, self.wordings, self.threshold)

    def screened(self, recording: Recording, info: FileInfo) -> FileResult:
        self._template = self._template or FileResult.of(self.whole(recording.excerpt(0, 1)), info)
        mask = self.retriever.can_match(recording, self.query, self.wordings, self.threshold)
        candidates = screened_candidates(
            recording, mask, lambda part: self.whole(part).candidates, self._template.threshold
        )
        return replace(self._template, info=info, candidates=tuple(candidates))


def screened_candidates(
    recording: Recording, can_match: NDArray[np.bool_], search: Search, threshold: float
) -> list[Moment]:
    """The candidates in the stretches that hold a true step of `can_match` [steps], best first.

    A run of stretches grows until no likely moment crosses its ends, so none is cut or split.
    """
    chosen = np.logical_or.reduceat(can_match, np.arange(0, len(can_match), STRETCH * GRID_RATE))
    searched = 0
    while chosen.any():
        ranges = runs(chosen, bridge=2)
        searched += STRETCH * int((ranges[:, 1] - ranges[:, 0] + 2).sum())
        if searched > _LARGEST_SHARE * recording.duration:
            return list(search(recording))
        found = list(_search_runs(recording, (ranges * STRETCH).tolist(), search))
        grown = chosen.copy()
        for run, moment in found:
            first, stop = ranges[run]
            # A moment that was cut short may score less than the whole one.
            if moment.score >= threshold / 2:
                if moment.start < first * STRETCH:
                    grown[max(0, 2 * first - stop) : first] = True
                if moment.end > stop * STRETCH:
                    grown[stop : 2 * stop - first] = True
        if np.array_equal(grown, chosen):
            return sorted((moment for _, moment in found), key=lambda moment: -moment.score)
        chosen = grown
    return []


def _search_runs(
    recording: Recording, ranges: list[list[int]], search: Search
) -> Iterator[tuple[int, Moment]]:
    """Each moment that reaches into one of the `ranges` of seconds, with that range's index.

    They are searched with their context, end to end as one recording, to spare many small passes.
    """
    offsets = [max(0, start - STRETCH) for start, _ in ranges]
    parts = [
        recording.excerpt(offset, end + STRETCH)
        for offset, (_, end) in zip(offsets, ranges, strict=True)
    ]
    places = np.cumsum([0, *(part.duration for part in parts[:-1])]).tolist()
    for moment in search(joined(parts)):
        for run in range(bisect_right(places, moment.start) - 1, bisect_right(places, moment.end)):
            moved, (start, end) = moment.shifted(offsets[run] - places[run]), ranges[run]
            if moved.end > start and moved.start < end:
                yield (
                    run,
                    replace(
                        moved, start=max(moved.start, 0), end=min(moved.end, recording.duration)
                    ),
                )
