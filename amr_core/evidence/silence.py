"""Silence, judged by the recording's levels and not by an encoder."""

import numpy as np

from amr_core.core.curves import grid_steps, resample
from amr_core.core.recording import GRID_RATE, LEVEL_RATE, Recording
from amr_core.core.spans import Array

DIGITAL_SILENCE = 2e-5  # a peak under one step of 16-bit audio
UNDER_LOUD_DB = 25  # silence lies this far under the recording's loud parts,
QUIET_DBFS = -55  # or under this level
NEAR_FLOOR_DB = 6  # and this near the recording's noise floor


def is_digital_silence(recording: Recording) -> np.ndarray:
    """[steps], bool."""
    starts = np.arange(0, len(recording.peaks), LEVEL_RATE // GRID_RATE)
    peaks = np.maximum.reduceat(recording.peaks, starts)
    return resample(peaks, GRID_RATE, grid_steps(recording.duration)) < DIGITAL_SILENCE


def silence_logits(recording: Recording) -> Array:
    """[steps], positive where the recording is silent."""
    power = (10 ** (recording.bands.astype(np.float32) / 10)).sum(1)
    level = 10 * np.log10(resample(power, LEVEL_RATE, grid_steps(recording.duration)))
    floor, loud = np.percentile(level, [10, 99])
    return (max(loud - UNDER_LOUD_DB, min(QUIET_DBFS, floor + NEAR_FLOOR_DB)) - level) / 1.5
