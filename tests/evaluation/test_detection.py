"""Precision, recall and false matches by threshold."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from amr_core.core.spans import best_iou, iou, merged, seconds_inside
from amr_core.evaluation.analysis import analyse
from amr_core.evaluation.detection import Detection, detection

span_lists = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 15)), max_size=12).map(
    lambda drawn: np.array([(start, start + size) for start, size in drawn], float).reshape(-1, 2)
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(span_lists, span_lists)
def test_sparse_overlaps_agree_with_dense_ones(spans, others):
    np.testing.assert_allclose(best_iou(spans, others), iou(spans, others).max(1, initial=0))
    covered = np.zeros(60)
    for start, end in others.astype(int):
        covered[start:end] = 1
    expected = [covered[start:end].sum() for start, end in spans.astype(int)]
    np.testing.assert_allclose(seconds_inside(spans, others), expected)
    assert np.diff(merged(others)).sum() == covered.sum()


def test_figures_of_a_known_case():
    fitting, within, false, guess = [0, 10, 0.9], [30, 35, 0.8], [80, 85, 0.6], [90, 95, 0.2]
    predictions = [np.array([fitting, within, false, guess]), np.array([guess])]
    truths = [np.array([[0.0, 10], [20, 60]]), np.zeros((0, 2))]
    assert detection(predictions, truths, [900, 900], 0.5) == Detection(
        matches=3,
        precision=pytest.approx(200 / 3),
        recall=50,
        time_f1=pytest.approx(100 * 30 / 70),
        false_per_hour=2,
        absent_rejected=100,
    )
    lenient = detection(predictions, truths, [900, None], 0.1)
    assert (lenient.absent_rejected, lenient.false_per_hour) == (0, None)


def test_the_analysis_of_many_windows_needs_little_memory():
    truth = np.arange(20_000.0)[:, None] * 3 + [0, 1]
    spans = np.column_stack([truth, np.linspace(1, 0.6, len(truth))])
    tracemalloc.start()
    found = analyse([spans], [truth])
    assert tracemalloc.get_traced_memory()[1] < 50e6
    tracemalloc.stop()
    assert (found.detection[0.5].precision, found.detection[0.5].recall) == (100, 100)


def test_the_command_takes_durations_from_the_predictions(amr, tmp_path):
    (tmp_path / "a.txt").write_text("0\t10\ta dog\n")
    windows = [[0, 10, 0.9], [50, 60, 0.6]]
    row = {"qid": "a_1", "pred_relevant_windows": windows, "duration": 1800}
    (tmp_path / "found.jsonl").write_text(json.dumps(row))
    files = tmp_path / "found.jsonl", tmp_path / "a.txt"
    figures = json.loads(amr("evaluate", *files, "--analysis", "--format", "json")[1])["detection"]
    assert (figures["0.5"]["precision"], figures["0.5"]["false_per_hour"]) == (50, 2)
    assert (figures["0.7"]["precision"], figures["0.7"]["false_per_hour"]) == (100, 0)
