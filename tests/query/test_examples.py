"""Search by example, and taught sounds."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tones import ToneEncoder, curve_ensemble, times, tones, write_tones

from amr_core import AmrError, Archive, Example, ExampleQuery, Retriever
from amr_core.core.recording import joined
from amr_core.encoders.base import Framing
from amr_core.evidence.example_search import ExampleSearch
from amr_core.features.encoding import encode_samples
from amr_core.runtime.files import ASSETS
from amr_core.training.matcher.birds import Species

EVENTS = [("high", 3, 5), ("low", 8, 10), ("middle", 13, 15), ("high", 19, 20.5), ("low", 24, 26)]
HIGH, LOW = [(3, 5), (19, 20.5)], [(8, 10), (24, 26)]


class SlowToneEncoder(ToneEncoder):
    """Other frames, at another rate."""

    framing = Framing(sample_rate=16000, window=64000, frames=20, margin=2)

    def embed_audio(self, windows):
        return super().embed_audio(windows).unflatten(1, (20, 2)).mean(2).flip(-1).repeat(1, 1, 2)


@pytest.fixture
def recording(tone_retriever, tmp_path):
    return tone_retriever.encode(write_tones(tmp_path / "all.wav", 30, EVENTS))


@pytest.fixture
def example(tone_retriever, tmp_path):
    def make(*pitches, frequencies=None):
        events = [(pitch, 3, 5) for pitch in pitches]
        path = write_tones(tmp_path / f"{'-'.join(pitches)}.wav", 8, events, seed=1)
        return Example.of(tone_retriever.encode(path), 3, 5, frequencies)

    return make


def example_logits(recording, query):
    return ExampleSearch(query).logits(recording)


def assert_found(result, windows):
    np.testing.assert_allclose(times(result.moments), np.reshape(windows, (-1, 2)), atol=0.3)


def test_an_example_finds_its_sound_in_another_file(tone_retriever, recording, example):
    result = tone_retriever.search(recording, ExampleQuery([example("high")]))
    assert_found(result, HIGH)
    assert (result.query, result.interpretation) == ("like high.wav@3-5", "like 1 example")
    assert tone_retriever.recombine(result).moments == result.moments


@pytest.mark.parametrize("seconds, event", [(1.5, (0, 1.5)), (6, (2, 3.5))])
def test_a_whole_clip_is_an_example(tone_retriever, recording, tmp_path, seconds, event):
    clip = tone_retriever.encode(write_tones(tmp_path / "clip.wav", seconds, [("low", *event)]))
    assert_found(tone_retriever.search(recording, ExampleQuery([Example.of(clip)])), LOW)


@pytest.mark.parametrize("gain", [0, 1])
def test_nothing_matches_in_silence_or_noise(tone_retriever, example, gain):
    empty = encode_samples([gain * tones(20)], tone_retriever.encoder)
    assert not tone_retriever.search(empty, ExampleQuery([example("high")])).moments


@pytest.mark.parametrize("frequencies, windows", [((2000, 4000), HIGH), ((100, 600), LOW)])
def test_a_frequency_range_chooses_between_two_sounds_at_once(
    tone_retriever, recording, example, frequencies, windows
):
    query = ExampleQuery([example("low", "high", frequencies=frequencies)])
    best = tone_retriever.search(recording, query).candidates[:2]
    for middle, (start, end) in zip(times(best).mean(1), windows, strict=True):
        assert start < middle < end


def test_a_range_above_the_spectrogram_is_reported(tone_retriever, recording, example):
    query = ExampleQuery([example("high", frequencies=(9000, 12000))])
    assert "7.6 kHz" in tone_retriever.search(recording, query).notices[0]


def test_words_and_examples_combine(tone_retriever, recording, example):
    either = "a low or a high tone"
    assert len(tone_retriever.search(recording, either).moments) == 4
    without_low = ExampleQuery(unlike=[example("low")], words=either)
    assert_found(tone_retriever.search(recording, without_low), HIGH)
    all_three = ExampleQuery([example("low")], [example("high")], either)
    assert_found(tone_retriever.search(recording, all_three), LOW)


def test_words_that_the_encoder_lacks_do_not_hide_the_example(tone_retriever, recording, example):
    query = ExampleQuery([example("high")], words="a chiffchaff")
    assert_found(tone_retriever.search(recording, query), HIGH)


def test_the_spectrogram_tells_birds_apart_that_the_frames_do_not(tone_retriever):
    seconds, right = 4, 0

    def encoded(birds, rng):
        samples = tones(seconds * len(birds))
        for place, bird in enumerate(birds):
            song = bird.sing(rng)[: 3 * 16000]
            samples[(place * seconds + 1) * 16000 :][: len(song)] += 0.1 * song
        recording = encode_samples([samples], tone_retriever.encoder)
        is_loud = recording.peaks[: 5 * len(recording.frames)].reshape(-1, 5).max(1) > 0.02
        return replace(recording, frames=np.eye(2, dtype=np.float16)[is_loud.astype(int)])

    for rng in map(np.random.default_rng, range(30)):
        birds = [replace(Species.draw(rng), seconds=1.5) for _ in range(3)]
        chorus = encoded(birds, rng)
        for place, bird in enumerate(birds):
            query = ExampleQuery([Example.of(encoded([bird], rng), 1, 4)])
            right += example_logits(chorus, query).argmax() // (10 * seconds) == place
    assert right >= 86  # of 90; two species can draw nearly the same syllable


def test_the_shipped_weights_find_the_second_bark_from_the_first(retriever):
    yard = retriever.encode(ASSETS / "yard.ogg")
    result = retriever.search(yard, ExampleQuery([Example.of(yard, 12, 15.1)]))
    np.testing.assert_allclose(times(result.candidates[:2]), [(12, 15.1), (44, 46.3)], atol=0.5)


def test_absent_sounds_are_seldom_matched(retriever):
    listed = json.loads((ASSETS / "examples.json").read_bytes())
    recordings = [retriever.encode(ASSETS / each["file"]) for each in listed]
    answered = {True: [], False: []}
    for bundled, source in zip(listed, recordings, strict=True):
        for asked in bundled["queries"]:
            query = ExampleQuery([Example.of(source, *asked["windows"][0])])
            for each in recordings:
                answered[each is source].append(bool(retriever.search(each, query).moments))
    assert all(answered[True]) and np.mean(answered[False]) <= 0.15


def test_a_moment_scores_the_same_anywhere_in_a_long_recording(tone_retriever, recording, example):
    result = tone_retriever.search(joined([recording] * 23), ExampleQuery([example("high")]))
    scores = [m.score for m in result.moments if 30 < m.start < 660 and abs(m.start % 30 - 3) < 0.3]
    assert len(scores) == 21 and np.ptp(scores) < 0.02


def test_a_curve_depends_only_on_the_half_minute_around(recording, example):
    """So an archive's screening, which searches excerpts, agrees with a full search."""
    long, query = joined([recording] * 23), ExampleQuery([example("high")])
    whole, part = example_logits(long, query), example_logits(long.excerpt(550, 690), query)
    np.testing.assert_allclose(part[300:-300], whole[5800:6600], atol=0.01)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0.02, 6), st.floats(0, 0.99), st.floats(0.001, 1), st.booleans())
def test_any_stretch_of_any_recording_gives_a_whole_curve(seconds, start, length, slow):
    encoder = SlowToneEncoder() if slow else ToneEncoder()
    recording = encode_samples([tones(seconds, [("low", 0, seconds / 2)])], encoder)
    start *= recording.duration
    stretch = Example.of(recording, start, start + length)
    logits = example_logits(recording, ExampleQuery([stretch], [stretch], name="x"))
    assert len(logits) == np.ceil(recording.duration * 10 - 1e-6) and np.isfinite(logits).all()


def test_an_archive_is_searched_by_example(tone_retriever, example, tmp_path):
    write_tones(tmp_path / "archive" / "a.wav", 10, [("low", 2, 4)])
    write_tones(tmp_path / "archive" / "b.wav", 10, [("high", 6, 8)])
    a, b = Archive(tone_retriever, tmp_path / "archive").search(ExampleQuery([example("high")]))
    assert_found(a, [])
    assert_found(b, [(6, 8)])


@pytest.mark.parametrize(
    "place, message",
    [
        ((5, 3), "cannot last from 5 to 3"),
        ((float("nan"), 3), "cannot last"),
        ((31, 32), "lasts 30.0 s"),
        ((0, 700), "at most 600 s"),
        ((1, 2, (4000, 2000)), "frequencies"),
    ],
)
def test_a_bad_example_is_refused(recording, place, message):
    with pytest.raises(AmrError, match=message):
        Example.of(recording, *place)


def test_a_bad_query_is_refused(tone_retriever, recording, example):
    with pytest.raises(AmrError, match="not only what it is not"):
        ExampleQuery(unlike=[example("low")])
    with pytest.raises(AmrError, match="at most 200"):
        ExampleQuery([example("low")] * 201)
    foreign = Example.of(replace(recording, encoder="other"), 3, 5)
    with pytest.raises(AmrError, match="another encoder"):
        tone_retriever.search(recording, ExampleQuery([foreign]))


@pytest.fixture
def taught(tone_retriever, example, tmp_path):
    query = ExampleQuery([example("high", frequencies=(2000, 4000))], [example("low")], name="beep")
    tone_retriever.save_sound(query, tmp_path / "beep.sound")
    for name in ("high.wav", "low.wav"):
        (tmp_path / name).unlink()
    return query, tmp_path / "beep.sound"


def test_a_taught_sound_answers_as_its_query_did(tone_retriever, recording, taught, tmp_path):
    query, path = taught
    tone_retriever.save_sound(tone_retriever.load_sound(path), path)
    result = tone_retriever.search(recording, tone_retriever.load_sound(path))
    assert result.query == "beep"
    assert result.candidates == tone_retriever.search(recording, query).candidates
    assert str(tmp_path).encode() not in path.read_bytes() and path.stat().st_size < 200_000


def test_a_taught_sound_is_rebuilt_under_another_encoder(recording, taught):
    other = Retriever(SlowToneEncoder(name="slow"), ensemble=curve_ensemble())
    assert_found(other.search(other.encode(recording.path), other.load_sound(taught[1])), HIGH)


def test_a_taught_sound_keeps_the_channel_that_was_chosen(tone_retriever, recording, tmp_path):
    stereo = np.stack([tones(8, [(pitch, 3, 5)]) for pitch in ("low", "high")], axis=1)
    soundfile.write(tmp_path / "stereo.wav", stereo, 16000)
    right = Example.of(tone_retriever.encode(tmp_path / "stereo.wav", channel=2), 3, 5)
    tone_retriever.save_sound(ExampleQuery([right]), tmp_path / "right.sound")
    other = Retriever(SlowToneEncoder(name="slow"), ensemble=curve_ensemble())
    sound = other.load_sound(tmp_path / "right.sound")
    assert_found(other.search(other.encode(recording.path), sound), HIGH)


def test_a_damaged_or_newer_taught_sound_is_refused(tone_retriever, taught):
    path = taught[1]
    whole, arrays = path.read_bytes(), load_file(path)
    with safe_open(path, "np") as file:
        header = json.loads(file.metadata()["amr"])
    save_file(arrays, path, {"amr": json.dumps(header | {"version": 2})})
    for content, message in (
        (path.read_bytes(), "newer release"),
        (whole[:-9] + bytes(9), "damaged"),
        (whole[:-9], "not a taught sound, or is cut short"),
        (b"3.0\t5.0\tbeep\n", "not a taught sound"),
    ):
        path.write_bytes(content)
        with pytest.raises(AmrError, match=message):
            tone_retriever.load_sound(path)
    with pytest.raises(AmrError, match="holds other work"):
        tone_retriever.save_sound(taught[0], path)
