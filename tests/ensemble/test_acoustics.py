"""Evidence that no query changes."""

from pathlib import Path

import numpy as np
import pytest

from amr_core.core.recording import BANDS, Recording
from amr_core.evidence.acoustics import acoustics_of


@pytest.mark.parametrize("frame_rate", [3.2, 10, 25])
def test_blocks_join_without_a_seam(frame_rate, monkeypatch):
    rng, duration = np.random.default_rng(0), 600.42
    frames = rng.normal(size=(int(np.ceil(duration * frame_rate)), 4)).astype(np.float16)
    bands = rng.normal(size=(30_021, BANDS)).cumsum(0).astype(np.float16) / 4
    recording = Recording(Path(), "", duration, 16000, frame_rate, frames, np.ones(30_021), bands)
    whole = acoustics_of(recording)
    monkeypatch.setattr("amr_core.evidence.acoustics._BLOCK", 200)
    np.testing.assert_allclose(acoustics_of(recording).channels, whole.channels, atol=1e-4)
