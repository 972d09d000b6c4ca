"""Peaks, against scipy.signal."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from amr_core.core.peaks import find_peaks, peak_extents

seeded = settings(derandomize=True, deadline=None, max_examples=300)
# Few values, so that flat tops and equal peaks are common.
curves = st.lists(st.integers(0, 10), min_size=1, max_size=80).map(lambda v: np.pad(v, 1) / 8)


@seeded
@given(curves, st.floats(0, 1), st.floats(0.2, 12))
def test_peaks_are_those_of_scipy(curve, least, distance):
    expected, _ = signal.find_peaks(curve, least, distance=max(1, distance))
    assert find_peaks(curve, least, distance).tolist() == expected.tolist()


@seeded
@given(curves, st.integers(45, 200), st.integers(0, 60))
def test_extents_are_the_widths_of_prominent_peaks(curve, reach, flat):
    curve = np.insert(curve, len(curve) // 2, [0.9] * flat)  # so that `reach` can be too short
    curve = np.insert(curve, len(curve) // 2, 1.25)
    peaks, shape = signal.find_peaks(curve, height=1e-4, prominence=0, wlen=2 * reach)
    distinct = shape["prominences"] >= 0.6 * shape["peak_heights"]
    outline = tuple(shape[key][distinct] for key in ("peak_heights", "left_bases", "right_bases"))
    *_, left, right = signal.peak_widths(curve, peaks[distinct], 0.6, outline)
    np.testing.assert_allclose(peak_extents(curve, peaks, 0.6, reach).T, [left, right])
