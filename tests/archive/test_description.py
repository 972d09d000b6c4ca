"""Which sounds are there."""

import numpy as np
import pytest
from tones import times, write_tones

from amr_core import AmrError, Archive, Describer, Moment
from amr_core.archive.description import UNKNOWN
from amr_core.formats.vocabulary import read_vocabulary
from amr_core.runtime.files import ASSETS

SOUNDS = ["a low tone", "a middle tone", "a high tone"]


def test_sounds_come_with_their_times_and_shares(tone_retriever, tmp_path):
    write_tones(tmp_path / "in" / "a.wav", 320, [("low", 2, 4), ("high", 290, 310)])
    write_tones(tmp_path / "in" / "b.wav", 80, [("low", 1, 3)])
    (tmp_path / "in" / "c.wav").write_text("not audio")
    description = Describer(tone_retriever, SOUNDS).describe(
        Archive(tone_retriever, tmp_path / "in")
    )
    high, low = description.sounds
    assert (high.name, low.name) == ("a high tone", "a low tone")
    np.testing.assert_allclose(times(high.moments), [(290, 310)], atol=0.15)
    np.testing.assert_allclose(times(low.moments), [(1, 3), (2, 4)], atol=0.15)
    np.testing.assert_allclose([high.share, low.share], [0.05, 0.01], atol=0.001)
    assert [each.name[-5:] for each in description.survey.skipped] == ["c.wav"]


def test_a_moment_says_what_it_sounds_most_like(tone_retriever, tmp_path):
    recording = tone_retriever.encode(write_tones(tmp_path / "a.wav", 9, [("middle", 2, 4)]))
    describer = Describer(tone_retriever, SOUNDS)
    for start, end, name in ((2, 4, "a middle tone"), (6, 8, UNKNOWN), (8.99, 9, UNKNOWN)):
        assert describer.sounds_like(recording, Moment("a.wav", start, end, 1)) == name


def test_a_moment_is_not_named_for_its_background(retriever):
    yard, bark = retriever.encode(ASSETS / "yard.ogg"), Moment("yard.ogg", 12, 15.1, 1)
    assert Describer(retriever).sounds_like(yard, bark) == "a dog barks"


MISSED = pytest.mark.xfail(reason="The built-in encoder scores it too low.")


@pytest.mark.parametrize(
    "file, sounds",
    [
        ("yard.ogg", {"crickets chirp", "a dog barks", "a man speaks"}),
        ("farm.ogg", {"birds chirp", "a rooster crows", "a cow moos", "a sheep bleats"}),
        ("storm.ogg", {"rain falls", "thunder rumbles", "a wolf howls", "glass shatters"}),
        pytest.param("yard.ogg", {"a crow caws"}, marks=MISSED),
        pytest.param("storm.ogg", {"an alarm sounds"}, marks=MISSED),
    ],
)
def test_the_bundled_examples_sounds_are_named(retriever, file, sounds):
    named = Describer(retriever).describe(retriever.encode(ASSETS / file)).sounds
    assert sounds <= {sound.name for sound in named} and len(named) <= 12


def test_a_vocabulary_is_read_as_editors_save_it(tmp_path):
    path = tmp_path / "sounds.txt"
    path.write_text("# mine\r\n a  dog \r\n\r\nA dog\r\nrain", encoding="utf-16")
    assert read_vocabulary(path) == ("a dog", "rain")
    many = "\n".join(f"sound {number}" for number in range(2001))
    for text, message in (("# none", "names no sound"), ("rain\n???", "line 2"), (many, "2000")):
        path.write_text(text)
        with pytest.raises(AmrError, match=message):
            read_vocabulary(path)
