import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from amr_core.core.errors import AmrError
from amr_core.evaluation.analysis import Outcomes, analyse, auroc, bootstrap
from amr_core.evaluation.metrics import METRICS, score
from amr_core.formats.labels import read_labels
from amr_core.formats.predictions import read_spans

CASTELLA = Path(__file__).parents[3] / "shared/data/castella"
HIT, MISS, TRUTH = [0, 10, 0.9], [50, 60, 0.5], [0, 10]

seeded = settings(derandomize=True, deadline=None, max_examples=50)
window = st.tuples(st.integers(0, 8), st.integers(1, 10)).map(lambda at: [at[0], sum(at)])
scored = st.tuples(window, st.integers(0, 4)).map(lambda drawn: [*drawn[0], drawn[1] / 4])
queries = st.lists(
    st.tuples(st.lists(scored, max_size=12), st.lists(window, min_size=1, max_size=4)),
    min_size=1,
    max_size=4,
)


def arrays(*pairs):
    predictions = [np.array(spans, dtype=float).reshape(-1, 3) for spans, _ in pairs]
    return predictions, [np.array(truth, dtype=float).reshape(-1, 2) for _, truth in pairs]


@pytest.mark.skipif(not CASTELLA.is_dir(), reason="the challenge baseline's runs are not at hand")
@pytest.mark.parametrize("run", [f"run{n}_{kind}" for n in "123" for kind in ("best", "latest")])
def test_reproduces_the_published_figures(run):
    labels = read_labels(CASTELLA / "val.jsonl")
    spans = read_spans(CASTELLA / f"predictions/val_{run}.jsonl", [label.qid for label in labels])
    published = json.loads((CASTELLA / f"predictions/val_{run}_metrics.json").read_text())
    figures = score(spans, [label.windows for label in labels])
    assert {f"MR-full-{name}": round(figures[name], 2) for name in figures} == published["brief"]


@pytest.mark.parametrize(
    ("spans", "truth", "expected"),
    [
        pytest.param([HIT], [TRUTH], [100] * 5, id="exact"),
        pytest.param([], [TRUTH], [0] * 5, id="no prediction"),
        pytest.param([[0, 7, 1]], [TRUTH], [100, 100, 50, 100, 0], id="at the threshold"),
        pytest.param([MISS, HIT], [TRUTH], [0, 0, 100, 100, 100], id="R1 by order, mAP by score"),
        pytest.param([HIT, HIT], [[20, 30], TRUTH], [100, 100, 50, 50, 50], id="claimed once"),
        pytest.param([MISS] * 10 + [HIT], [TRUTH], [0] * 5, id="only ten count"),
        pytest.param([HIT], [TRUTH, [299, 4800], [5, 5]], [100] * 5, id="ignored windows"),
        pytest.param(
            [[50, 60, 1], HIT, [20, 30, 0.1]],
            [TRUTH, [20, 30]],
            [0, 0, *[200 / 3] * 3],
            id="precision envelope",
        ),
    ],
)
def test_known_answers(spans, truth, expected):
    figures = score(*arrays((spans, truth)))
    assert figures == pytest.approx(dict(zip(METRICS, expected, strict=True)))


def test_on_equal_overlap_the_later_window_is_claimed():
    spans = [[1, 11, 0.9], [0, 6, 0.5]]
    assert score(*arrays((spans, [[0, 10], [2, 12]])))["mAP@0.5"] == 100
    assert score(*arrays((spans, [[2, 12], [0, 10]])))["mAP@0.5"] == 50


def test_absent_queries_are_left_out():
    assert score(*arrays(([HIT], [TRUTH]), ([HIT], [])))["mAP"] == 100
    with pytest.raises(AmrError, match="No query has a true window"):
        score(*arrays(([HIT], [])))


@seeded
@given(queries)
def test_a_query_scores_the_same_in_any_company_and_at_any_time(pairs):
    predictions, truths = arrays(*pairs)
    together = score(predictions, truths)
    alone = [score(*arrays(pair)) for pair in pairs]
    assert together == pytest.approx({key: np.mean([one[key] for one in alone]) for key in METRICS})
    assert 0 <= together["R1@0.7"] <= together["R1@0.5"] <= 100
    assert all(0 <= together[name] <= 100 for name in METRICS)
    later = [spans + np.array([3600, 3600, 0]) for spans in predictions]
    assert score(later, [truth + 3600 for truth in truths]) == together


@seeded
@given(st.lists(window, min_size=1, max_size=10))
def test_the_truth_scores_full_marks(truth):
    assert set(score(*arrays(([[*each, 1] for each in truth], truth))).values()) == {100}


def test_analysis_tells_ranking_from_coverage():
    found = analyse(
        *arrays(
            ([HIT], [TRUTH]),
            ([[0, 6, 1], MISS, HIT], [TRUTH]),
            ([MISS], [[0, 2]]),
            ([], [[0, 1]]),
        )
    )
    assert (found.outcomes.found, found.outcomes.ranking, found.outcomes.coverage) == (25, 25, 50)
    assert found.oracle_recall == {1: 25, 2: 25, 3: 50}
    assert found.tightness == 50
    assert list(found.by_length) == ["0-2 s", "5-10 s"]
    assert found.by_length["0-2 s"] == Outcomes(queries=2, found=0, ranking=0, coverage=100, mAP=0)
    assert found.auroc is None


def test_auroc_counts_ties_as_half():
    pairs = [([HIT], [TRUTH]), ([MISS], [TRUTH]), ([MISS], []), ([], [])]
    assert auroc(*arrays(*pairs)) == 87.5


def test_bootstrap_matches_the_binomial_and_widens_for_shared_recordings():
    data = arrays(([HIT], []), *[([HIT], [TRUTH])] * 200, *[([MISS], [TRUTH])] * 200)
    assert bootstrap(*data)["R1@0.7"] == pytest.approx((45.1, 54.9), abs=0.5)
    recordings = ["absent", *(str(index // 4) for index in range(400))]
    assert bootstrap(*data, recordings)["R1@0.7"] == pytest.approx((40.2, 59.8), abs=1.1)
