import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from amr_core.core.errors import AmrError
from amr_core.core.spans import iou
from amr_core.ensemble.fusion import DEFAULT_IOU, fuse

seeded = settings(derandomize=True, deadline=None, max_examples=80)
span = st.tuples(st.integers(0, 20), st.integers(0, 15), st.integers(0, 10)).map(
    lambda drawn: (drawn[0], drawn[0] + drawn[1], drawn[2] / 10)
)
ensembles = st.lists(
    st.tuples(st.lists(span, max_size=8), st.sampled_from([0, 0.25, 0.75, 1, 3])), max_size=6
).map(lambda drawn: (arrays(*(spans for spans, _ in drawn)), [weight for _, weight in drawn]))
methods = st.sampled_from(["wbf", "nms"])


def arrays(*members):
    return [np.array(member, dtype=float).reshape(-1, 3) for member in members]


def proposals(members, count, duration, seed=0):
    """Each member jitters the same events. Within a member, no spans overlap."""
    rng = np.random.default_rng(seed)
    fractions = rng.uniform((0.15, 0.55), (0.45, 0.85), (count, 2))
    jittered = fractions + rng.uniform(-0.14, 0.14, (members, count, 2))
    times = (np.sort(jittered) + np.arange(count)[:, None]) * duration / count
    return list(np.dstack([times, rng.uniform(0.05, 1, (members, count))]))


def test_known_answer_with_votes():
    fused = fuse(arrays([[60, 80, 0.8], [10, 30, 0.9]], [[12, 34, 0.6]]), [1, 1])
    assert_allclose(fused.spans, [[10.8, 31.6, 0.75], [60, 80, 0.4]])
    assert fused.votes.tolist() == [[1, 0], [0, -1]]


def test_nms_keeps_the_strongest_span_as_it_is():
    fused = fuse(arrays([[10, 30, 0.9]], [[12, 34, 0.6], [60, 80, 0.8]]), [2, 1], method="nms")
    assert_allclose(fused.spans, [[10, 30, 0.9], [60, 80, 0.4]])
    assert fused.votes.tolist() == [[0, 0], [-1, 1]]


@pytest.mark.parametrize(
    ("members", "weights", "expected"),
    [
        pytest.param([[[1, 2, 0.9], [1, 2, 0.7]], []], [1, 1], [[1, 2, 0.45]], id="one vote each"),
        pytest.param([[[1, 2, 0.1], [1, 2.1, 0.9]]], [1], [[1, 2.1, 0.9]], id="weak duplicate"),
        pytest.param([[[1, 2, 1]] * 2, []], [3, 1], [[1, 2, 0.75]], id="no overflow"),
        pytest.param([[[1, 2, 1]]] * 5, [0.2] * 5, [[1, 2, 1]], id="small weights"),
        pytest.param([[[1, 2, 0]]] * 2, [1, 1], [[1, 2, 0]], id="zero scores"),
        pytest.param([[[1, 2, 0.5]], [[3, 4, 1]]], [1, 0], [[1, 2, 0.5]], id="zero weight"),
        pytest.param([[[5, 5, 1], [1, np.nan, 1], [1, 2, np.nan]]], [1], [], id="not spans"),
        pytest.param([[[1, 2, 1]]], [0], [], id="no weight at all"),
        pytest.param([], [], [], id="no members"),
    ],
)
def test_cases_that_the_usual_package_gets_wrong(members, weights, expected):
    assert_allclose(fuse(arrays(*members), weights).spans, arrays(expected)[0])


def test_spans_merge_only_above_the_threshold():
    members = arrays([[0, 4, 1]], [[0, 2, 1]])
    assert [len(fuse(members, [1, 1], threshold).spans) for threshold in (0.5, 0.49)] == [2, 1]


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_ensemble_boxes(seed):
    members, weights = proposals(51, 10, 300, seed), [1.0] * 39 + [0.75] * 12
    stacked = np.stack(members)
    spans, scores, _ = pytest.importorskip("ensemble_boxes").weighted_boxes_fusion_1d(
        stacked[..., :2] / 300, stacked[..., 2], np.zeros((51, 10)), weights, DEFAULT_IOU
    )
    assert_allclose(fuse(members, weights).spans, np.column_stack([300 * spans, scores]), atol=1e-3)


@pytest.mark.parametrize("threshold", [0, 0.1, 0.5, 0.65, 0.9])
@pytest.mark.parametrize("method", ["wbf", "nms"])
def test_the_index_of_clusters_misses_no_match(threshold, method):
    rng = np.random.default_rng(0)
    starts, sizes, scores = rng.uniform(0, 300, 400), rng.lognormal(1.5, 1.2, 400), rng.random(400)
    spans = np.column_stack([starts, starts + sizes, scores])
    # The definition, with every cluster compared to every span.
    clusters, ends = [], np.empty((0, 2))
    for row in np.argsort(-scores):
        ious = iou(spans[[row]], ends)[0]
        if ious.max(initial=0) <= threshold:
            clusters.append([row])
            ends = np.vstack([ends, spans[row, :2]])
            continue
        rows = clusters[ious.argmax()]
        rows.append(row)
        if method == "wbf":
            ends[ious.argmax()] = np.average(spans[rows, :2], axis=0, weights=scores[rows])

    votes = fuse(list(spans[:, None]), [1] * 400, threshold, method).votes
    assert sorted(np.flatnonzero(row >= 0).tolist() for row in votes) == sorted(
        map(sorted, clusters)
    )


def test_ten_hours_fuse_as_their_parts_do():
    part = proposals(50, 10, 180)
    whole = [
        np.vstack([member + np.array([180, 180, 0]) * i for i in range(200)]) for member in part
    ]
    scores = fuse(part, [1] * 50).spans[:, 2]
    assert_allclose(fuse(whole, [1] * 50).spans[:, 2], scores.repeat(200))


@seeded
@given(ensembles, methods)
def test_output_is_sound_and_follows_from_the_votes(ensemble, method):
    members, weights = ensemble
    before = [member.copy() for member in members]
    fused = fuse(members, weights, method=method)
    assert all(map(np.array_equal, members, before))
    assert (np.diff(fused.spans[:, 2]) <= 0).all()
    for column in fused.votes.T:
        assert len(set(column[column >= 0])) == (column >= 0).sum()
    for (start, end, score), rows in zip(fused.spans, fused.votes, strict=True):
        voters = np.flatnonzero(rows >= 0)
        spans = np.array([members[voter][rows[voter]] for voter in voters])
        strengths = spans[:, 2] * np.array(weights)[voters]
        assert spans[:, 0].min() - 1e-9 <= start < end <= spans[:, 1].max() + 1e-9
        assert 0 <= score <= 1
        total = (
            strengths.sum() / sum(weights) if method == "wbf" else strengths.max() / max(weights)
        )
        assert score == pytest.approx(total)


@seeded
@given(ensembles, methods, st.sampled_from([1e-9, 0.1, 7, 1e9]))
def test_scaling_weights_changes_nothing(ensemble, method, scale):
    members, weights = ensemble
    plain = fuse(members, weights, method=method)
    scaled = fuse(members, [weight * scale for weight in weights], method=method)
    assert_array_equal(scaled.spans, plain.spans)
    assert_array_equal(scaled.votes, plain.votes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 1],), "one weight for each"),
        (([-1],), "0 or more"),
        (([np.nan],), "finite"),
        (([1], 65), "between 0 and 1"),
        (([1], 0.5, "mean"), "wbf or nms"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(AmrError, match=message):
        fuse(arrays([[1, 2, 1]]), *arguments)
