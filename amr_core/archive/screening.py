"""Searching only the stretches of a recording that can hold a match."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from amr_core.core.recording import GRID_RATE, Recording, joined
from amr_core.core.results import Moment, by_score
from amr_core.core.spans import Array, runs
from amr_core.ensemble.search import QuerySearch, search_together
from amr_core.formats.survey import FileInfo, FileResult

# The shipped heads' windows start at these steps in any search, and one stretch on either side
# holds all the context that they read.
STRETCH = 50  # seconds
_LARGEST_SHARE = 0.6  # of a recording; beyond it, screening saves too little
_TOGETHER = 3600  # seconds, summed over queries, that fill the heads' passes; more only cost memory

# Searches these stretches of seconds end to end, as one recording.
SearchParts = Callable[[list[tuple[int, int]]], Sequence[Moment]]


def search_file(
    searches: Sequence[QuerySearch], recording: Recording, screen: bool
) -> Iterator[FileResult]:
    """A result for each query, in order."""
    info = FileInfo.of(recording, str(recording.path))
    size = max(1, int(_TOGETHER / recording.duration))
    for first in range(0, len(searches), size):
        logits = {search: search.logits_of(recording) for search in searches[first : first + size]}
        screened = {s: _screened(s, recording, logits[s], info) for s in logits if screen}
        whole = search_together(recording, {s: logits[s] for s in logits if not screened.get(s)})
        yield from (screened.get(s) or FileResult.of(whole[s], info) for s in logits)


def _screened(
    search: QuerySearch, recording: Recording, logits: Array, info: FileInfo
) -> FileResult | None:
    def search_parts(parts: list[tuple[int, int]]) -> Sequence[Moment]:
        curves = [logits[..., start * GRID_RATE : end * GRID_RATE] for start, end in parts]
        excerpts = [recording.excerpt(*part) for part in parts]
        return search(joined(excerpts), np.concatenate(curves, axis=-1)).candidates

    mask = search.can_match(logits)
    candidates = screened_candidates(mask, recording.duration, search_parts, search.threshold)
    if candidates is None:
        return None
    members = search.ensemble.manifest.members
    return FileResult(
        query=search.query.text,
        encoder=search.encoder,
        info=info,
        candidates=tuple(candidates),
        threshold=search.threshold,
        member_count=len(members),
        member_names=tuple(member.name for member in members),
        fusion=search.ensemble.describe_fusion(),
        wordings=search.wordings,
        interpretation=search.interpretation,
        notices=search.notices,
        _load=lambda: recording,
        _search=partial(search, recording),
    )


def screened_candidates(
    can_match: NDArray[np.bool_], duration: float, search: SearchParts, threshold: float
) -> list[Moment] | None:
    """The candidates in the stretches that hold a true step of `can_match` [steps], best first.

    A run of stretches grows until no likely moment crosses its ends, so none is cut or split.
    None if so much would be searched that the whole recording may as well be.
    """
    chosen = np.logical_or.reduceat(can_match, np.arange(0, len(can_match), STRETCH * GRID_RATE))
    searched = 0
    while chosen.any():
        ranges = runs(chosen, bridge=2)
        searched += STRETCH * int((ranges[:, 1] - ranges[:, 0] + 2).sum())
        if searched > _LARGEST_SHARE * duration:
            return None
        found = list(_search_runs((ranges * STRETCH).tolist(), duration, search))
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
            return by_score(moment for _, moment in found)
        chosen = grown
    return []


def _search_runs(
    ranges: list[list[int]], duration: float, search: SearchParts
) -> Iterator[tuple[int, Moment]]:
    """Each moment that reaches into one of the `ranges` of seconds, with that range's index.

    They are searched with their context, end to end as one recording, to spare many small passes.
    """
    parts = [(max(0, start - STRETCH), end + STRETCH) for start, end in ranges]
    places = np.cumsum([0, *(end - start for start, end in parts[:-1])]).tolist()
    for moment in search(parts):
        for run in range(bisect_right(places, moment.start) - 1, bisect_right(places, moment.end)):
            shift, (start, end) = parts[run][0] - places[run], ranges[run]
            if moment.end + shift > start and moment.start + shift < end:
                moved = moment.shifted(shift)
                yield run, replace(moved, start=max(moved.start, 0), end=min(moved.end, duration))
