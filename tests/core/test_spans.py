import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from amr_core.core.spans import best_first, iou, overlap, runs

seeded = settings(derandomize=True, deadline=None, max_examples=60)
whole_spans = st.lists(st.lists(st.integers(0, 30), min_size=2, max_size=2).map(sorted), max_size=5)


@seeded
@given(whole_spans, whole_spans)
def test_overlap_and_iou_match_counting_seconds(first, second):
    a, b = (np.array(spans, dtype=float).reshape(-1, 2) for spans in (first, second))
    assert iou(a, b).shape == (len(first), len(second))
    for i, j in np.ndindex(len(first), len(second)):
        one, other = set(range(*first[i])), set(range(*second[j]))
        assert overlap(a, b)[i, j] == len(one & other)
        assert iou(a, b)[i, j] == len(one & other) / max(len(one | other), 1)


@seeded
@given(st.lists(st.booleans(), max_size=30), st.integers(0, 3))
def test_runs_cover_the_true_steps_and_only_short_gaps(steps, bridge):
    mask = np.array(steps, dtype=bool)
    found = runs(mask, bridge)
    assert sum(mask[start:end].sum() for start, end in found) == mask.sum()
    assert (found[1:, 0] - found[:-1, 1] > bridge).all()
    for start, end in found:
        assert mask[start] and mask[end - 1]
        assert (np.diff(np.flatnonzero(mask[start:end])) <= bridge + 1).all()


@seeded
@given(st.lists(st.sampled_from([0.1, 0.5, 0.9]), max_size=40))
def test_best_first_is_a_stable_sort(scores):
    rows = [[index, index + 1, score] for index, score in enumerate(scores)]
    ordered = best_first(np.array(rows).reshape(-1, 3))
    assert ordered.tolist() == sorted(rows, key=lambda row: -row[2])
