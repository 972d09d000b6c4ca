"""The first pass over an archive: which stretches the ensemble hears, and hearing only those."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from amr_core.core.recording import GRID_RATE, Recording, joined
from amr_core.core.results import Moment
from amr_core.core.spans import Array, runs

log = logging.getLogger(__name__)

# The shipped heads' windows start at these steps in any search, and one stretch on either side
# holds all the context that they read.
STRETCH = 50  # seconds
LEAST_HEARD = 5 * 3600  # seconds that the ensemble hears, context included
SHARE_HEARD = 0.08  # of a large archive
_LONGEST_MONTAGE = 1800  # seconds

Search = Callable[[Recording], Sequence[Moment]]


@dataclass(frozen=True, eq=False)
class _Run:
    """Chosen stretches in a row, with their context. Times are the file's."""

    excerpt: Recording
    offset: int
    start: int
    end: int


def screening_scores(curves: Array) -> Array:
    """For each stretch, the highest level that the rescorer will meet in it."""
    return np.maximum.reduceat(curves[0], np.arange(0, curves.shape[1], STRETCH * GRID_RATE))


def choose_stretches(promises: Sequence[Array], durations: Sequence[float]) -> list[np.ndarray]:
    """For each file, which of its stretches the ensemble should hear."""
    total = sum(durations)
    if total <= LEAST_HEARD:
        return [np.ones(len(own), bool) for own in promises]
    counts = [len(own) for own in promises]
    starts = STRETCH * np.concatenate([np.arange(count) for count in counts])
    left = np.repeat(durations, counts) - starts
    costs = left.clip(max=2 * STRETCH) + starts.clip(max=STRETCH)
    order = np.argsort(-np.concatenate(promises), kind="stable")
    chosen = (np.cumsum(costs[order]) <= max(LEAST_HEARD, SHARE_HEARD * total))[np.argsort(order)]
    message = "Searching the likeliest %.0f of %.0f minutes; an exhaustive search finds more."
    log.info(message, left.clip(max=STRETCH)[chosen].sum() / 60, total / 60)
    return np.split(chosen, np.cumsum(counts)[:-1])


def moments_in(files: Iterable[tuple[Recording, np.ndarray]], search: Search) -> Iterator[Moment]:
    """The moments that reach into each recording's chosen stretches.

    Runs with whole context are searched end to end as one recording, to spare many small passes.
    """
    montage: list[_Run] = []
    for recording, chosen in files:
        if chosen.all():
            yield from search(recording)
            continue
        for start, end in (runs(chosen, bridge=2) * STRETCH).tolist():
            offset = max(0, start - STRETCH)
            run = _Run(recording.excerpt(offset, end + STRETCH), offset, start, end)
            if start == 0 or end + STRETCH > recording.duration:
                yield from _searched([run], search)
            else:
                montage.append(run)
            if sum(own.excerpt.duration for own in montage) >= _LONGEST_MONTAGE:
                yield from _searched(montage, search)
                montage = []
    if montage:
        yield from _searched(montage, search)


def _searched(montage: Sequence[_Run], search: Search) -> Iterator[Moment]:
    found, place = search(joined([run.excerpt for run in montage])), 0.0
    for run in montage:
        shift, last = run.offset - place, run.offset + run.excerpt.duration
        for moment in found:
            if moment.end + shift > run.start and moment.start + shift < run.end:
                moved = moment.shifted(shift)
                start, end = max(moved.start, run.offset), min(moved.end, last)
                yield replace(moved, file=str(run.excerpt.path), start=start, end=end)
        place += run.excerpt.duration
