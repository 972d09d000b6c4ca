"""Queries that a rule answers, with no vote: silence, and the absence of a sound."""

from collections.abc import Sequence

import numpy as np

from amr_core.core.curves import means_between
from amr_core.core.recording import GRID_RATE
from amr_core.core.results import Member, Moment, Vote, spans_of
from amr_core.core.spans import Array, best_first, complement, lengths, runs

SHORTEST = 0.5  # seconds; anything briefer is a pause within a sound


def silences(curve: Array, duration: float) -> Member:
    """`curve` [steps] is the probability of silence."""
    spans = (runs(curve > 0.5) / GRID_RATE).clip(0, duration)
    scores = means_between(curve, *spans.T).clip(0, 1)
    return _member("levels", np.column_stack([spans, scores]), curve, duration)


def absences(
    candidates: Sequence[Moment], threshold: float, relevance: Array, duration: float
) -> Member:
    """The gaps between the matches, each as likely as the best guess within it is unlikely."""
    found = spans_of(candidates)
    is_match = found[:, 2] >= threshold
    gaps, guesses = complement(found[is_match], duration), found[~is_match]
    doubt = np.zeros(len(gaps))
    np.maximum.at(doubt, gaps[:, 0].searchsorted(guesses[:, 0], "right") - 1, guesses[:, 2])
    spans = np.column_stack([gaps, 1 - doubt])
    return _member("complement", spans, 1 - relevance, duration)


def moments_of(members: Sequence[Member], file: str) -> tuple[Moment, ...]:
    return tuple(
        Moment(file, start, end, score, (Vote(member.name, start, end, score),))
        for member in members
        for start, end, score in member.spans.tolist()
    )


def _member(name: str, spans: Array, curve: Array, duration: float) -> Member:
    spans = spans[lengths(spans) >= min(SHORTEST, duration)]
    return Member(name, "rule", 1.0, best_first(spans), curve)
