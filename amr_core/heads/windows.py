"""Long recordings in overlapping windows, and the windows' answers joined into one."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from amr_core.core.spans import Array

Span = Sequence[float]  # start, end and score


def plan(steps: int, window: int) -> list[slice]:
    """Windows that overlap by a fifth; the last is shifted left so that it is full too."""
    last = max(0, steps - window)
    firsts = [*range(0, last, window - window // 5), last]
    return [slice(first, min(first + window, steps)) for first in firsts]


def join_curves(curves: Sequence[Array], windows: Sequence[slice]) -> Array:
    """Cross-fade, trusting each window least at its edges."""
    total, weight = np.zeros((2, windows[-1].stop), np.float32)
    for curve, window in zip(curves, windows, strict=True):
        ramp = np.arange(1, window.stop - window.start + 1, dtype=np.float32)
        trust = np.minimum(ramp, ramp[::-1])
        total[window] += trust * curve[: len(trust)]
        weight[window] += trust
    return total / weight


def join_spans(spans: Sequence[Sequence[Span]], windows: Sequence[slice]) -> Array:
    """Each window's spans, in steps of the recording, as one array [n, 3].

    Two spans that agree within the overlap of their windows are one moment: it starts as the
    earlier window saw it and ends as the later one did, so it can run on through many windows.
    """
    done: list[Span] = []
    carried = spans[0]
    for earlier, later, coming in zip(windows, windows[1:], spans[1:], strict=False):
        middle = (later.start + earlier.stop) / 2
        partners = _partners(carried, coming, later.start, earlier.stop)
        # What lies wholly past the middle is left to the window that sees it better.
        paired = set(partners.values())
        done += [span for old, span in enumerate(carried) if old not in paired and span[0] < middle]
        carried = [
            _joined(carried[partners[new]], span, middle) if new in partners else span
            for new, span in enumerate(coming)
            if new in partners or span[1] > middle
        ]
    return np.array([*done, *carried]).reshape(-1, 3)


def _partners(
    earlier: Sequence[Span], later: Sequence[Span], low: int, high: int
) -> dict[int, int]:
    """For rows of `later`, the row of `earlier` that agrees best from `low` to `high`, if any does.

    Few spans reach into an overlap, so plain floats are faster than numpy.
    """
    olds, news = (
        [
            (row, max(start, low), min(end, high), score)
            for row, (start, end, score) in enumerate(spans)
            if end > low and start < high and end > start
        ]
        for spans in (earlier, later)
    )
    pairs = []
    for (old, a, b, first), (new, c, d, second) in product(olds, news):
        if a < d and c < b and min(first, second) / (max(first, second) + 1e-9) > 0.2:
            shared = min(b, d) - max(a, c)
            if (iou := shared / ((b - a) + (d - c) - shared)) > 0.5:
                pairs.append((-iou * first * second, old, new))
    partners: dict[int, int] = {}
    for _, old, new in sorted(pairs):
        if old not in partners.values():
            partners.setdefault(new, old)
    return partners


def _joined(earlier: Span, later: Span, middle: float) -> Span:
    """The score is the mean of the two, by length."""
    (a, b, first), (c, d, second) = earlier, later
    score = (first * (b - a) + second * (d - c)) / ((b - a) + (d - c))
    return a if a < middle else c, d if d > middle else b, score
