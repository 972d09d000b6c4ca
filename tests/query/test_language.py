"""Compound queries mean what they say, and other wordings are pooled as in the paper."""

import re

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tones import ToneEncoder, curve_ensemble, times, tones, write_tones

from amr_core import AmrError, Retriever
from amr_core.features.encoding import encode_samples
from amr_core.query.grammar import parse
from amr_core.query.paraphrases import Paraphraser, faithful
from amr_core.query.pooling import pool


@pytest.mark.parametrize(
    ("text", "steps", "excluded", "at_once"),
    [
        ("A dog barks.", [["A dog barks."]], [], False),
        ("a man talks while a dog barks", [["a man talks", "a dog barks"]], [], True),
        ("While it rains, a bell rings", [["it rains", "a bell rings"]], [], True),
        ("rain and thunder at the same time", [["rain", "thunder"]], [], True),
        ("wind, rain and a fly", [["wind", "rain", "a fly"]], [], False),
        ("a knock, and then a door creaks", [["a knock"], ["a door creaks"]], [], False),
        ("a cough is followed by laughter", [["a cough"], ["laughter"]], [], False),
        ("applause after a song", [["a song"], ["applause"]], [], False),
        ("After a song, people clap", [["a song"], ["people clap"]], [], False),
        ("Before a song, people clap", [["people clap"], ["a song"]], [], False),
        ("rain without thunder or wind", [["rain"]], ["thunder", "wind"], False),
        ("Without music, a man talks", [["a man talks"]], ["music"], False),
        ("music while nobody talks", [["music"]], ["someone talks"], False),
        ("birds, no traffic", [["birds"]], ["traffic"], False),
        ("a saw goes back and forth", [["a saw goes back and forth"]], [], False),
        ("it beeps loudly and repeatedly", [["it beeps loudly and repeatedly"]], [], False),
        ("a dog, cat or cow while it rains", [["a dog, cat or cow", "it rains"]], [], True),
        ("no speech while music plays", [["music plays"]], ["speech"], False),
        ("glass in a basin", [["glass in a basin"]], [], False),
    ],
)
def test_grammar(text, steps, excluded, at_once):
    query = parse(text)
    assert (list(map(list, query.steps)), list(query.excluded), query.at_once) == (
        steps,
        excluded,
        at_once,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a dog barks"),
        (" \t\u200b", "a dog barks"),
        ("x" * 501, "500"),
    ],
)
def test_queries_that_cannot_be_answered(text, message):
    with pytest.raises(AmrError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("text", "read_as"),
    [
        ("dog or cat", '"dog" or "cat"'),
        ("laughter, cough, applause", '"laughter" or "cough" or "applause"'),
        ("either a dog, a cat or a cow", '"a dog" or "a cat" or "a cow"'),
        ("a dog barks once or twice", '"a dog barks once or twice"'),
        ("a dog barks, loudly", '"a dog barks, loudly"'),
        ("wind, rain and a fly", '"wind" near "rain" near "a fly"'),
        ("a man or a woman while it rains", '"a man" or "a woman" at the same time as "it rains"'),
        ("a knock then a creak but no rain", '"a knock", then "a creak", without "rain"'),
        ("no speech", 'everywhere but "speech"'),
        ("No dog barking.", 'everywhere but "dog barking"'),
        ("without rain", 'everywhere but "rain"'),
        ("nobody talks", 'everywhere but "someone talks"'),
        ("anything but music", 'everywhere but "music"'),
        ("no speech, music or traffic", 'everywhere but "speech" or "music" or "traffic"'),
        ("no speech and no music", 'everywhere but "speech" or "music"'),
        ("noise", '"noise"'),
        ("Silence.", "silence (by level)"),
        ("no sound", "silence (by level)"),
        ("quiet music", '"quiet music"'),
        ("a bang then silence", '"a bang", then silence (by level)'),
    ],
)
def test_how_a_query_is_read(text, read_as):
    assert str(parse(text)) == read_as


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            ["a", "dog", "while", "then", "without", ",", "after", "and", "no", "or", "é"]
        ),
        max_size=30,
    )
)
def test_any_words_parse_or_are_refused(words):
    try:
        query = parse(" ".join(words))
    except AmrError:
        return
    assert all(query.steps) and all(query.texts) and len(query.roles) == len(query.texts)
    assert len(query.options) == len(query.texts) and all(query.phrases)


def spelt_out(query):
    return re.sub("low|middle|high", r"a \g<0> tone", query)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("low", [[2, 10], [30, 33], [54, 57]]),
        ("low while high", [[7, 10]]),
        ("low without high", [[2, 7], [30, 33], [54, 57]]),
        ("low then middle", [[30, 37]]),
        ("low after middle", [[50, 57]]),
        ("middle while high", []),
        ("middle or high", [[7, 12], [34, 37], [50, 53]]),
        ("middle, high", [[7, 12], [34, 37], [50, 53]]),
        ("low while middle or high", [[7, 10]]),
        ("no low", [[0, 2], [10, 30], [33, 54], [57, 70]]),
        ("neither low nor high", [[0, 2], [12, 30], [33, 54], [57, 70]]),
        ("silence", [[0, 2], [12, 30], [33, 34], [37, 50], [53, 54], [57, 70]]),
    ],
)
def test_relations_in_time(query, expected, tmp_path, tone_retriever):
    events = [("low", 2, 10), ("high", 7, 12), ("low", 30, 33), ("middle", 34, 37)]
    events += [("middle", 50, 53), ("low", 54, 57)]
    recording = tone_retriever.encode(write_tones(tmp_path / "a.wav", 70, events))
    found = times(tone_retriever.search(recording, spelt_out(query)).moments)
    np.testing.assert_allclose(found, np.reshape(expected, (-1, 2)), atol=0.15)


def test_wordings_weigh_half_as_much_as_the_query():
    pooled = pool(ToneEncoder().embed_text, parse("low"), ["middle", "high"]).vectors[0]
    torch.testing.assert_close(pooled, torch.tensor([1, 0.5, 0.5, 0]) / 1.5**0.5)


def test_a_wording_finds_what_the_query_alone_cannot(tmp_path, tone_retriever):
    recording = tone_retriever.encode(write_tones(tmp_path / "a.wav", 9, [("low", 2, 4)]))
    assert tone_retriever.search(recording, "a hum").moments == ()
    result = tone_retriever.search(recording, "a hum", wordings=["a low tone"])
    assert result.wordings == ("a low tone",)
    np.testing.assert_allclose(times(result.moments), [[2, 4]], atol=0.06)


@pytest.mark.parametrize(
    ("query", "wording"),
    [
        ("a hum while a high tone", "a low tone while a high tone"),
        ("a hum while a high tone", "a high tone during a low tone"),
        ("a hum while a high tone", "a low tone"),
    ],
)
def test_a_wording_reaches_the_clauses_of_a_compound(query, wording, tmp_path, tone_retriever):
    events = [("low", 2, 10), ("high", 7, 12)]
    recording = tone_retriever.encode(write_tones(tmp_path / "a.wav", 20, events))
    assert tone_retriever.search(recording, query).moments == ()
    found = tone_retriever.search(recording, query, [wording]).moments
    np.testing.assert_allclose(times(found), [[7, 10]], atol=0.15)


@pytest.mark.parametrize("gain", [1, 0.01])
def test_silence_is_found_at_any_gain_and_can_be_recombined(gain, tone_retriever):
    samples = gain * tones(20, [("low", 0, 8), ("high", 13, 20)])
    result = tone_retriever.search(encode_samples([samples], tone_retriever.encoder), "silence")
    np.testing.assert_allclose(times(result.moments), [[8, 13]], atol=0.11)
    assert tone_retriever.recombine(result, iou=0.5).moments == result.moments
    assert tone_retriever.recombine(result, without=["levels"]).moments == ()


@pytest.mark.parametrize(
    ("query", "noticed"),
    [
        ("ein Hund bellt", True),
        ("犬が吠える", True),
        ("asdfgh", True),
        ("a chiffchaff sings", False),
    ],
)
def test_a_result_says_when_its_query_is_not_english(query, noticed, tone_retriever):
    result = tone_retriever.search(encode_samples([tones(2)], tone_retriever.encoder), query)
    assert any("English" in notice for notice in result.notices) == noticed


def test_paraphrases_that_change_the_meaning_are_dropped():
    offered = ["low before high", "high then low", "low while high", "low then middle"]
    offered += ["low", "", "low THEN high", "low then high without middle"]
    offered = list(map(spelt_out, offered))
    assert faithful(spelt_out("low then high"), offered, ToneEncoder()) == offered[:1]


def test_a_language_model_writes_the_same_paraphrases_each_time(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "amr_core.query.paraphrases.faithful", lambda query, written, encoder: written
    )
    name, query = "HuggingFaceTB/SmolLM2-135M-Instruct", "a dog barks"
    paraphraser, written = Paraphraser(name, ToneEncoder()), []
    for seed in (1, 2):
        monkeypatch.setenv("AMR_CACHE_DIR", str(tmp_path / str(seed)))
        torch.manual_seed(seed)
        written.append(paraphraser(query))
    assert written[0] == written[1] and len(written[0]) == 3
    assert any("dog" in text.lower() for text in written[0])

    monkeypatch.setattr(Paraphraser, "_write", None)  # from now on the cache answers
    retriever = Retriever(ToneEncoder(), ensemble=curve_ensemble(), paraphraser=name)
    assert retriever.paraphraser(query) == written[0]
