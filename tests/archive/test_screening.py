"""The first pass saves work and loses no match."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tones import times, write_tones

from amr_core import Archive
from amr_core.archive.screening import screened_candidates
from amr_core.core.recording import Recording
from amr_core.core.results import Moment
from amr_core.core.spans import runs


@pytest.fixture
def searched(tone_retriever, monkeypatch):
    """The length of each recording that the ensemble runs on."""
    monkeypatch.setattr("amr_core.archive.archive.UNSCREENED", 0)
    tone_retriever.ensemble.manifest.least_relevance = 0.5
    lengths, search = [], tone_retriever.search
    monkeypatch.setattr(
        tone_retriever, "search", lambda r, *rest: lengths.append(r.duration) or search(r, *rest)
    )
    return lengths


def test_a_rare_sound_is_found_in_a_fraction_of_the_archive(tmp_path, tone_retriever, searched):
    """Tones at a start, across a boundary between stretches, and at an end."""
    write_tones(
        tmp_path / "a.wav", 900, [("low", 3, 5), ("high", 200, 205), ("low", 447, 455)], 8000
    )
    write_tones(tmp_path / "b.wav", 410, [("low", 408, 410)], 8000)
    write_tones(tmp_path / "c.wav", 300, [], 8000)
    archive = Archive(tone_retriever, sorted(tmp_path.glob("*.wav")))
    survey = archive.survey(["low"])
    assert sum(searched) < 400 and survey.hours == pytest.approx(1610 / 3600)
    found = [times(result.moments).round().tolist() for result in survey]
    assert found == [[[3, 5], [447, 455]], [[408, 410]], []]
    for result, whole in zip(survey, archive.survey(["low"], exhaustive=True), strict=True):
        np.testing.assert_allclose(times(result.moments), times(whole.moments), atol=0.01)
        assert all(m.file == whole.info.name for m in result.moments)
        assert all(abs(vote.start - m.start) < 0.5 for m in result.moments for vote in m.votes)


def test_every_match_of_a_common_sound_is_listed(tmp_path, tone_retriever, searched):
    for name in "ab":
        events = [("low", start, start + 1) for start in range(2, 300, 10)]
        write_tones(tmp_path / f"all/{name}.wav", 300, events, 8000)
    survey = Archive(tone_retriever, tmp_path / "all").survey(["low", "no low tone"])
    assert [len(result.moments) for result in survey] == [30, 31, 30, 31]


def loud_stretches(recording):
    """Stands for a search: a moment wherever the first feature is not 0."""
    return [Moment("a", a / 10, b / 10, 0.9) for a, b in runs(recording.frames[:, 0] > 0).tolist()]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.tuples(st.integers(0, 90_000), st.integers(1, 8000), st.floats(0, 1)), max_size=4)
)
def test_no_moment_is_cut_or_split_however_little_of_it_the_first_pass_sees(drawn):
    steps = 90_123
    frames, mask = np.zeros((steps, 1)), np.zeros(steps, bool)
    for start, length, share in drawn:
        frames[start : start + length] = 1
        mask[min(start + int(share * (length - 1)), steps - 1)] = True
    recording = Recording(Path("a"), "x", steps / 10, 8000, 10, frames, np.empty(0), np.empty(0))
    found = screened_candidates(recording, mask, loud_stretches, 0.5)
    np.testing.assert_allclose(times(found), times(loud_stretches(recording)))
