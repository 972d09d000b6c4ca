"""Windows, frames and the cache."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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


def entries(retriever):
    return sorted((retriever.cache.folder / "features").iterdir())


def test_a_copy_is_neither_decoded_nor_encoded_again(tmp_path, tone_retriever, monkeypatch):
    first = tone_retriever.encode(write_tones(tmp_path / "a.wav", 5))
    monkeypatch.setattr("av.open", None)
    second = tone_retriever.encode(write_tones(tmp_path / "copy.wav", 5))
    assert second.path.name == "copy.wav"
    np.testing.assert_array_equal(first.frames, second.frames)


def test_a_changed_file_is_encoded_again_even_with_its_size_and_date(
    tmp_path, tone_retriever, monkeypatch
):
    monkeypatch.setattr("amr_core.runtime.digests.SETTLED", 0)
    path = write_tones(tmp_path / "a.wav", 5, [("low", 1, 2)])
    tone_retriever.encode(path)
    before = path.stat()
    write_tones(path, 5, [("low", 3, 4)])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    found = tone_retriever.search(tone_retriever.encode(path), "low").moments
    np.testing.assert_allclose(times(found), [[3, 4]], atol=0.06)


def test_another_encoders_features_are_never_used(tmp_path, tone_retriever):
    recording = tone_retriever.encode(path := write_tones(tmp_path / "a.wav", 5))
    other = ToneEncoder()
    other.identity = "tones-2"
    retriever = Retriever(other, ensemble=curve_ensemble())
    assert retriever.encode(path).encoder == "tones-2"
    with pytest.raises(AmrError, match="another encoder"):
        retriever.search(recording, "low")


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[: len(b) // 2],
        lambda b: b[:-9] + b"\1" * 9,
        lambda b: b.replace(b"5.0", b"6.0"),
    ],
)
def test_a_damaged_entry_is_computed_again(damage, tmp_path, tone_retriever):
    first = tone_retriever.encode(path := write_tones(tmp_path / "a.wav", 5))
    (entry,) = entries(tone_retriever)
    entry.write_bytes(damage(entry.read_bytes()))
    heard = tone_retriever.encoder.windows_heard
    again = tone_retriever.encode(path)
    assert tone_retriever.encoder.windows_heard == 2 * heard
    assert again.duration == 5
    np.testing.assert_array_equal(first.bands, again.bands)


def test_the_least_recently_used_entry_goes_first(tmp_path, tone_retriever):
    a, b, c = (write_tones(tmp_path / f"{seed}.wav", 5, seed=seed) for seed in range(3))
    tone_retriever.encode(a)
    tone_retriever.cache.limit = 2.5 * entries(tone_retriever)[0].stat().st_size
    for path in (b, a, c):
        tone_retriever.encode(path)
    kept = {entry.name for entry in entries(tone_retriever)}
    assert kept == {tone_retriever.cache.key(path, "tones-1") for path in (a, c)}


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_cache_still_answers(
    code, tmp_path, tone_retriever, monkeypatch, caplog
):
    def refuse(path, data):
        path.touch()
        raise OSError(code, os.strerror(code))

    path = write_tones(tmp_path / "a.wav", 5)
    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert tone_retriever.encode(path).duration == 5
    assert os.strerror(code) in caplog.text
    assert entries(tone_retriever) == []


def test_many_writers_share_a_cache_that_keeps_evicting(tmp_path, tone_retriever):
    paths = [write_tones(tmp_path / f"{n}.wav", n) for n in range(1, 5)] * 8

    def duration(path):
        retriever = Retriever(ToneEncoder(), ensemble=curve_ensemble())
        retriever.cache.limit = 20_000
        return retriever.encode(path).duration

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(duration, paths)) == [1, 2, 3, 4] * 8
