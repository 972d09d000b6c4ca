"""The first pass saves work and loses no match."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from tones import times, write_tones

from amr_core import Archive
from amr_core.archive.screening import screened_candidates
from amr_core.core.results import Moment
from amr_core.core.spans import runs
from amr_core.runtime.files import ASSETS


@pytest.fixture
def searched(tone_retriever, monkeypatch):
    """The length of each recording that the ensemble runs on."""
    monkeypatch.setattr("amr_core.archive.archive.UNSCREENED", 0)
    tone_retriever.ensemble.manifest.least_relevance = 0.5
    lengths, answer = [], tone_retriever.ensemble.answer

    def measured(reading, *rest):
        lengths.append(reading.recording.duration)
        return answer(reading, *rest)

    monkeypatch.setattr(tone_retriever.ensemble, "answer", measured)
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


def test_one_long_file_is_screened_and_still_has_its_members(tmp_path, tone_retriever, searched):
    path = write_tones(tmp_path / "a.wav", 600, [("low", 320, 324)], 8000)
    (result,) = Archive(tone_retriever, path).search("low")
    assert searched == [150] and times(result.moments).round().tolist() == [[320, 324]]
    assert len(result.relevance) == 6000 and len(result.members) == 3


def test_a_curve_is_computed_once_for_each_file(tmp_path, tone_retriever, searched, monkeypatch):
    """The low tone is searched in stretches, and the high one in the whole file."""
    path = write_tones(tmp_path / "a.wav", 600, [("low", 320, 324), ("high", 0, 300)], 8000)
    frames, relevance = [], tone_retriever.encoder.relevance
    monkeypatch.setattr(
        tone_retriever.encoder, "relevance", lambda f, t: frames.append(len(f)) or relevance(f, t)
    )
    Archive(tone_retriever, path).survey(["low", "high"])
    assert searched == [150, 600] and sum(frames) == 2 * 6000


def test_several_queries_are_embedded_in_one_pass(tmp_path, tone_retriever, monkeypatch):
    path = write_tones(tmp_path / "a.wav", 9, [("low", 1, 2), ("high", 4, 6)], 8000)
    passes, embed = [], tone_retriever.encoder.embed_text
    monkeypatch.setattr(
        tone_retriever.encoder, "embed_text", lambda t: passes.append(t) or embed(t)
    )
    survey = Archive(tone_retriever, path).survey(["high", "middle or low"])
    assert [times(result.moments).round().tolist() for result in survey] == [[[4, 6]], [[1, 2]]]
    assert len(passes) == 1


def test_queries_that_share_the_heads_passes_keep_their_answers(retriever):
    queries = ["a dog barks", "silence", "a man talks while a bell rings", "no speech"]
    survey = Archive(retriever, ASSETS / "yard.ogg").survey(queries)
    for query, together in zip(queries, survey, strict=True):
        alone = retriever.search(together.recording, query)
        assert (together.query, together.interpretation) == (query, alone.interpretation)
        np.testing.assert_allclose(times(together.moments), times(alone.moments), atol=0.05)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.tuples(st.integers(0, 90_000), st.integers(1, 8000), st.floats(0, 1)), max_size=4)
)
def test_no_moment_is_cut_or_split_however_little_of_it_the_first_pass_sees(drawn):
    steps = 90_123
    sounds, mask = np.zeros((2, steps), bool)
    for start, length, share in drawn:
        sounds[start : start + length] = True
        mask[min(start + int(share * (length - 1)), steps - 1)] = True

    def search(parts):
        joined = np.concatenate([sounds[10 * start : 10 * end] for start, end in parts])
        return [Moment("a", a / 10, b / 10, 0.9) for a, b in runs(joined).tolist()]

    found = screened_candidates(mask, steps / 10, search, 0.5)
    assume(found is not None)
    np.testing.assert_allclose(times(found), runs(sounds) / 10)
