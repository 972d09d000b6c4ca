"""Queries that a rule answers, with no vote: silence, and the absence of a sound."""

from collections.abc import Sequence

import numpy as np

from amr_core.core.curves import means_between
from amr_core.core.recording import GRID_RATE
from amr_core.core.results import Member, Moment, Vote
from amr_core.core.spans import Array, best_first, lengths, runs

SHORTEST = 0.5  # seconds; anything briefer is a pause within a sound


def silences(curve: Array, duration: float) -> Member:
    """`curve` [steps] is the probability of silence."""
    spans = (runs(curve > 0.5) / GRID_RATE).clip(0, duration)
    scores = means_between(curve, *spans.T).clip(0, 1)
    return _member("levels", np.column_stack([spans, scores]), curve, duration)


def complement(
    candidates: Sequence[Moment], threshold: float, relevance: Array, duration: float
) -> Member:
    """The gaps between the matches, each as likely as the best guess within it is unlikely."""
    gaps, start, doubt = [], 0.0, 0.0
    for moment in sorted(candidates, key=lambda moment: moment.start):
        if moment.score < threshold:
            doubt = max(doubt, moment.score)
        else:
            gaps.append((start, moment.start, 1 - doubt))
            start, doubt = moment.end, 0.0
    spans = np.array([*gaps, (start, duration, 1 - doubt)])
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
