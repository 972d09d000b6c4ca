"""Long recordings in overlapping windows, and the windows' answers joined into one."""

from collections.abc import Sequence

import numpy as np

from amr_core.core.spans import Array, iou, lengths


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


def join_spans(spans: Sequence[Array], windows: Sequence[slice]) -> Array:
    """Each window's spans [n, 3], in steps of the recording, as one list.

    Two spans that agree within the overlap of their windows are one moment: it starts as the
    earlier window saw it and ends as the later one did, so it can run on through many windows.
    """
    done, carried = [], spans[0]
    for earlier, later, coming in zip(windows, windows[1:], spans[1:], strict=False):
        coming, middle = coming.copy(), (later.start + earlier.stop) / 2
        seen = [part[:, :2].clip(later.start, earlier.stop) for part in (carried, coming)]
        agreement = iou(*seen)
        alike = np.minimum(carried[:, 2:], coming[:, 2]) / (
            np.maximum(carried[:, 2:], coming[:, 2]) + 1e-9
        )
        merit = np.where(
            (agreement > 0.5) & (alike > 0.2), agreement * carried[:, 2:] * coming[:, 2], 0
        )
        # What lies wholly past the middle is left to the window that sees it better.
        keep_old, keep_new = carried[:, 0] < middle, coming[:, 1] > middle
        while merit.size and merit.max() > 0:
            old, new = divmod(int(merit.argmax()), len(coming))
            pair = np.stack([carried[old], coming[new]])
            start = pair[0, 0] if pair[0, 0] < middle else pair[1, 0]
            end = pair[1, 1] if pair[1, 1] > middle else pair[0, 1]
            coming[new] = start, end, np.average(pair[:, 2], weights=lengths(pair))
            keep_old[old], keep_new[new] = False, True
            merit[old], merit[:, new] = 0, 0
        done.append(carried[keep_old])
        carried = coming[keep_new]
    return np.concatenate([*done, carried])
