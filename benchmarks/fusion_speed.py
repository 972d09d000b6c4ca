"""Time our weighted boxes fusion beside the `ensemble-boxes` package, and compare the answers."""

import json
import time
import timeit
import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from ensemble_boxes import weighted_boxes_fusion_1d

from amr_core.core.spans import Array
from amr_core.ensemble.fusion import DEFAULT_IOU, fuse


def proposals(members: int, spans: int, duration: float, seed: int = 0) -> list[Array]:
    """Members that each place one noisy span on every event, `spans` events in all.

    No two spans of a member overlap, so the package's double counting does not arise.
    """
    rng = np.random.default_rng(seed)
    slot = duration / spans
    events = np.sort(rng.uniform(0.1, 0.9, (spans, 2)))
    ends = np.sort((events + rng.normal(0, 0.08, (members, spans, 2))).clip(0, 1))
    times = (ends + np.arange(spans)[:, None]) * slot
    return list(np.concatenate([times, rng.uniform(0.05, 1, (members, spans, 1))], axis=2))


def reference(members: Sequence[Array], weights: Sequence[float], duration: float) -> Array:
    """The package's answer, [k, 3] in seconds. It works on times between 0 and 1."""
    spans, scores, _ = weighted_boxes_fusion_1d(
        [member[:, :2] / duration for member in members],
        [member[:, 2] for member in members],
        [np.zeros(len(member)) for member in members],
        weights=weights,
        iou_thr=DEFAULT_IOU,
    )
    return np.column_stack([spans * duration, scores])


def best_seconds(call: Callable[[], object], repeats: int) -> float:
    """Processor time, so that other work on the machine does not count against the slower."""
    return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=repeats))


def measure(repeats: int = 30) -> dict[str, float]:
    """Timings, their ratio and the agreement on 51 members of 10 spans in 300 s."""
    members, weights = proposals(51, 10, 300), [1.0] * 39 + [0.75] * 12
    ours, theirs = partial(fuse, members, weights), partial(reference, members, weights, 300)
    found, expected = ours().spans, theirs()
    difference = np.abs(found - expected).max() if found.shape == expected.shape else np.inf
    seconds, reference_seconds = best_seconds(ours, repeats), best_seconds(theirs, repeats)
    return {
        "seconds": seconds,
        "reference_seconds": reference_seconds,
        "ratio": reference_seconds / seconds,
        "largest_difference": float(difference),
        "agrees": bool(difference < 1e-3),  # the package computes in float32
    }


def measure_growth(repeats: int = 3) -> dict[str, float]:
    """Time and peak memory for 1 and for 10 hours, at 10,000 spans an hour from 50 members."""
    figures = {}
    for hours in (1, 10):
        call = partial(fuse, proposals(50, 200 * hours, 3600 * hours), [1.0] * 50)
        figures[f"seconds_{hours}h"] = best_seconds(call, repeats)
        tracemalloc.start()
        call()
        figures[f"megabytes_{hours}h"] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    return figures


if __name__ == "__main__":
    print(json.dumps(measure() | measure_growth(), indent=2))
