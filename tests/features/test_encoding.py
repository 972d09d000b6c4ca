"""Windows, frames and levels."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tones import ToneEncoder, curve_ensemble, times, tones, write_tones

from amr_core import AmrError, Retriever
from amr_core.audio.levels import LevelMeter
from amr_core.encoders.base import Framing, split
from amr_core.features.encoding import encode_samples

seeded = settings(derandomize=True, deadline=None, max_examples=100)


@seeded
@given(st.integers(1, 400), st.integers(0, 3), st.lists(st.integers(0, 400), max_size=5))
def test_windows_cover_each_frame_once_however_the_blocks_fall(length, margin, cuts):
    framing = Framing(sample_rate=8, window=32, frames=8, margin=margin)
    samples = np.arange(1, length + 1, dtype=np.float32)
    windows = split(np.split(samples, sorted(cuts)), framing)
    kept = np.concatenate([window.reshape(8, 4)[keep].ravel() for window, keep in windows])
    np.testing.assert_array_equal(kept, np.pad(samples, (0, -length % 4)))


@pytest.mark.parametrize("rate", [16000, 44100, 48000])
def test_levels_are_the_same_at_any_rate_and_in_any_blocks(rate):
    def measured(rate, blocks):
        meter = LevelMeter(rate)
        for block in np.array_split(tones(2, [("middle", 0.5, 1)], rate), blocks):
            meter.feed(block)
        return meter.finish()

    (peaks, bands), (_, expected) = measured(rate, 77), measured(16000, 1)
    np.testing.assert_array_equal(np.flatnonzero(peaks > 0.1), np.arange(25, 50))
    np.testing.assert_allclose(bands[26:49].max(1), expected[26:49].max(1), atol=0.2)


@pytest.mark.parametrize(
    ("seconds", "start", "end"), [(0.5, 0, 0.5), (25.25, 24, 25.25), (610, 606.7, 607.3)]
)
def test_short_clips_last_windows_and_late_moments(seconds, start, end, tmp_path, tone_retriever):
    recording = tone_retriever.encode(
        write_tones(tmp_path / "a.wav", seconds, [("high", start, end)])
    )
    assert recording.duration == seconds
    found = tone_retriever.search(recording, "high").moments
    np.testing.assert_allclose(times(found), [[start, end]], atol=0.06)


def test_a_gpu_short_of_memory_takes_smaller_batches_or_says_so(tmp_path):
    class Cramped(ToneEncoder):
        room = 1

        def embed_audio(self, windows):
            if len(windows) > self.room:
                raise torch.OutOfMemoryError
            return super().embed_audio(windows)

    samples = tones(20, [("low", 3, 9)])
    expected = encode_samples([samples], ToneEncoder()).frames
    np.testing.assert_allclose(encode_samples([samples], Cramped()).frames, expected, atol=1e-3)
    Cramped.room = 0
    with pytest.raises(AmrError, match="out of memory"):
        Retriever(Cramped(), ensemble=curve_ensemble()).encode(
            write_tones(tmp_path / "a.wav", 1.234)
        )
