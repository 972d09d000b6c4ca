"""Spans cut from curves, and the steps that finish them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tones import ToneEncoder, tones

from amr_core.core.curves import maxima_between, means_between, resample
from amr_core.core.spans import lengths, overlap
from amr_core.ensemble.candidates import CUTTERS, top_spans
from amr_core.ensemble.finishing import bouts, disjoint, extend_long, refine_edges
from amr_core.evidence.acoustics import acoustics_of
from amr_core.features.encoding import encode_samples

seeded = settings(derandomize=True, deadline=None, max_examples=60)
curves = st.lists(st.floats(0, 1, width=32), min_size=1, max_size=120).map(np.float32)


def recording_of(seconds, events=()):
    return encode_samples([tones(seconds, events)], ToneEncoder())


@pytest.mark.parametrize("name", CUTTERS)
def test_every_cutter_finds_a_plain_event(name):
    curve = np.full(300, 0.01, np.float32)
    curve[120:160] = 0.9
    spans = CUTTERS[name](curve, acoustics_of(recording_of(30, [("low", 12, 16)])), 0.5)
    np.testing.assert_allclose(top_spans(spans, 30)[0, :2], [12, 16], atol=0.15)


@pytest.mark.parametrize("name", CUTTERS)
@seeded
@given(curve=curves)
def test_any_curve_gives_sound_spans(name, curve):
    duration = len(curve) / 10
    spans = top_spans(CUTTERS[name](curve, acoustics_of(recording_of(duration)), 1), duration)
    assert np.isfinite(spans).all() and (lengths(spans) > 0).all()
    assert (spans >= 0).all() and (spans[:, 1] <= duration).all() and (spans[:, 2] <= 1).all()


def test_the_papers_thresholds_and_cap():
    curve = np.full(600, -5.0)  # only the ordering matters, so it may be negative
    curve[50:70], curve[70:90] = -1, -2  # a peak, and a shoulder at 0.75 of the range
    curve[150:170] = -2  # never reaches 0.85
    curve[300:500] = -1.1  # 20 s
    spans = CUTTERS["saliency"](curve, None, 0.3)
    assert len(spans) == 2
    np.testing.assert_allclose(spans[0, :2], [5, 9], atol=0.11)
    assert lengths(spans)[1] == pytest.approx(10)
    assert len(CUTTERS["saliency"](np.ones(50), None, 0.3)) == 0


def test_a_wider_median_joins_a_bout():
    curve = np.zeros(200, np.float32)
    for first in (50, 60, 70):
        curve[first : first + 7] = 0.9
    assert len(CUTTERS["plateaus"](curve, None, 0.1)) == 3
    np.testing.assert_allclose(CUTTERS["plateaus"](curve, None, 1)[:, :2], [[5, 7.7]], atol=0.35)


def test_edges_are_finer_than_frames():
    recording = recording_of(6, [("middle", 2.04, 3.56)])
    edges = refine_edges(np.array([[1.92, 3.68, 1], [4.5, 5.5, 1]]), recording)
    np.testing.assert_allclose(edges, [[2.04, 3.56], [4.5, 5.5]], atol=0.021)


@seeded
@given(
    st.lists(
        st.tuples(st.floats(0, 50), st.floats(0.1, 20), st.floats(0, 1)), min_size=1, max_size=40
    )
)
def test_each_occurrence_is_kept_once(drawn):
    spans = np.array([(start, start + length, score) for start, length, score in drawn])
    kept, edges = disjoint(spans)
    assert (overlap(edges, edges)[~np.eye(len(kept), dtype=bool)] == 0).all()
    assert (lengths(edges) >= lengths(spans[kept]) / 3 - 1e-6).all()
    shared = overlap(spans, edges) / np.minimum(lengths(spans)[:, None], lengths(edges))
    assert ((shared > 1 / 3 - 1e-6) & (spans[kept, 2] >= spans[:, 2:])).any(1).all()


def test_matches_are_one_bout_only_where_the_saliency_stays_high():
    saliency = np.zeros(600, np.float32)
    saliency[50:300] = saliency[330:400] = 0.9
    spans = np.array([[5, 12, 0.7], [20, 30, 0.9], [13, 19, 0.2], [33, 40, 0.8], [50, 52, 0.1]])
    assert bouts(spans, saliency, 0.5) == [[1, 0, 2], [3], [4]]
    assert bouts(spans, saliency, 0.95) == [[0], [2], [1], [3], [4]]


@seeded
@given(curves, st.data())
def test_means_and_maxima_agree_with_slicing(curve, data):
    pairs = st.lists(st.integers(0, len(curve)), min_size=2, max_size=2, unique=True).map(sorted)
    bounds = np.array(data.draw(st.lists(pairs, min_size=1, max_size=6)))
    starts, ends = bounds.T / 10
    expected = [curve[a:b].mean() for a, b in bounds]
    np.testing.assert_allclose(means_between(curve, starts, ends), expected, atol=1e-5)
    expected = [curve[a:b].max() for a, b in bounds]
    np.testing.assert_array_equal(maxima_between(curve, starts + 0.01, ends - 0.01), expected)


@pytest.mark.parametrize("rate", [1, 3.2, 10, 25, 50])
def test_resampling_keeps_the_time_of_an_hour(rate):
    centres = (np.arange(round(3600 * rate)) + 0.5) / rate
    expected = (np.arange(36000) + 0.5) / 10
    np.testing.assert_allclose(resample(centres, rate, 36000)[5:-5], expected[5:-5], atol=0.021)


def test_the_acoustic_channels_ignore_gain():
    samples = tones(20, [("low", 5, 9)])
    loud, quiet = (acoustics_of(encode_samples([samples * g], ToneEncoder())) for g in (1, 0.03))
    np.testing.assert_allclose(loud.channels, quiet.channels, atol=0.05)


def test_a_long_span_reaches_the_edges_of_its_sound_and_a_short_one_stays():
    saliency = np.zeros(1000, np.float32)
    saliency[100:600] = saliency[800:] = 1
    spans = np.array([[14, 57, 1], [12, 18, 1], [8, 62, 1], [20, 32, 1], [83, 97, 1]], float)
    edges = extend_long(spans, saliency)
    assert edges == pytest.approx(np.array([[10, 60], *spans[1:4, :2], [80, 100]]), abs=0.5)
