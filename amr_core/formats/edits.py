"""Reshaping the moments of one file. Each function returns them in order of time."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from amr_core.core.errors import AmrError
from amr_core.core.results import Moment, spans_of
from amr_core.core.spans import complement, merged


def check_lengths(*lengths: float) -> None:
    for seconds in lengths:
        if not 0 <= seconds < math.inf:
            raise AmrError(f"A length must be 0 or more seconds, not {seconds:g}.")


def merge_moments(moments: Sequence[Moment], gap: float = 0) -> list[Moment]:
    """A joined moment has the score and the votes of its best part."""
    spans = spans_of(moments)
    joined = merged(spans, gap)
    places = joined[:, 0].searchsorted(spans[:, 0], "right") - 1
    best = {places[row]: moments[row] for row in np.lexsort([-spans[:, 0], spans[:, 2]])}
    return [
        replace(best[place], start=start, end=end)
        for place, (start, end) in enumerate(joined.tolist())
    ]


def extended(moments: Iterable[Moment], seconds: float, duration: float) -> list[Moment]:
    longer = [
        replace(
            moment,
            start=max(round(moment.start - seconds, 3), 0),
            end=min(round(moment.end + seconds, 3), duration),
        )
        for moment in moments
    ]
    return merge_moments(longer)


def inverted(moments: Iterable[Moment], file: str, duration: float) -> list[Moment]:
    """The stretches between the moments. No model scored them, so each has the score 1."""
    gaps = complement(spans_of(moments), duration).tolist()
    return [Moment(file, start, end, 1.0) for start, end in gaps if end - start >= 0.001]
