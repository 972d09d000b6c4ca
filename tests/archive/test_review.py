"""Verdicts on moments."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tones import write_tones

from amr_core import AmrError, Archive, Moment, Review
from amr_core.query.verdicts import Belief

QUERY = "a low or a high tone"


@pytest.fixture
def archive(tone_retriever, tmp_path):
    for number in range(4):
        events = [("low", 2, 4), ("high", 8, 10)]
        write_tones(tmp_path / "archive" / f"{number}.wav", 14, events, seed=number)
    return Archive(tone_retriever, tmp_path / "archive")


def is_high(moment):
    return abs(moment.start - 8) < 0.3


def is_low(moment):
    return abs(moment.start - 2) < 0.3


def test_verdicts_rerank_the_rest_and_make_a_query(archive):
    review = Review(QUERY, archive.search(QUERY))
    before = review.remaining
    asked = [next(filter(kind, before)) for kind in (is_low, is_high)]
    for moment in asked:
        review.mark(moment, is_high(moment))
    assert all(map(is_high, review.remaining[:3])) and len(review.remaining) == len(before) - 2
    assert all(m.score < 0.5 for m in review.remaining if is_low(m))
    assert list(review.verdicts.values()) == [False, True]
    found = [moment for result in archive.search(review.query) for moment in result.moments]
    assert len(found) == 4 and all(map(is_high, found))

    for moment in asked:
        review.mark(moment, None)
    assert review.remaining == before


def test_the_moments_offered_are_not_alike(archive):
    review = Review(QUERY, archive.search(QUERY))
    for moment in review.remaining[8:]:
        review.mark(moment, False)
    assert sorted(map(is_high, review.most_informative(2))) == [False, True]


def test_a_search_without_candidates_has_nothing_to_review():
    review = Review(QUERY, [])
    assert review.remaining == review.most_informative(3) == []
    with pytest.raises(AmrError, match="not among"):
        review.mark(Moment("a.wav", 1, 2, 0.5), True)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 1), min_size=3, max_size=3), st.booleans())
def test_a_verdict_moves_similar_moments_its_way_and_no_others(scores, right):
    prior = Belief.around(np.array(scores), np.array([[9.0, 8, 0], [8, 9, 0], [0, 0, 9]]))
    np.testing.assert_allclose(prior.probabilities, scores, atol=0.02)
    moved = prior.given({0: right}).mean - prior.mean
    assert (moved[1] >= 0 if right else moved[1] <= 0) and moved[2] == 0
    assert abs(moved[1]) > 1 or abs(scores[0] - right) < 0.1
