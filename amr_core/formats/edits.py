"""Reshaping the moments of one file. Each function returns them in order of time."""

import math
from collections.abc import Iterable
from dataclasses import replace

from amr_core.core.errors import AmrError
from amr_core.core.results import Moment


def check_lengths(*lengths: float) -> None:
    for seconds in lengths:
        if not 0 <= seconds < math.inf:
            raise AmrError(f"A length must be 0 or more seconds, not {seconds:g}.")


def merged(moments: Iterable[Moment], gap: float = 0) -> list[Moment]:
    """A joined moment has the score and the votes of its best part."""
    joined: list[Moment] = []
    for moment in sorted(moments, key=lambda moment: moment.start):
        if joined and round(moment.start - joined[-1].end, 6) <= gap:
            last = joined.pop()
            best = max(last, moment, key=lambda moment: moment.score)
            moment = replace(best, start=last.start, end=max(last.end, moment.end))
        joined.append(moment)
    return joined


def extended(moments: Iterable[Moment], seconds: float, duration: float) -> list[Moment]:
    return merged(
        replace(
            moment,
            start=max(round(moment.start - seconds, 3), 0),
            end=min(round(moment.end + seconds, 3), duration),
        )
        for moment in moments
    )


def complement(moments: Iterable[Moment], file: str, duration: float) -> list[Moment]:
    """The stretches between the moments. No model scored them, so each has the score 1."""
    edges = [0.0, *(time for m in merged(moments) for time in (m.start, m.end)), duration]
    gaps = zip(edges[::2], edges[1::2], strict=True)
    return [Moment(file, start, end, 1.0) for start, end in gaps if end - start >= 0.001]
