"""Which sounds a clip holds, and how people ask for them."""

import re
import tomllib
import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from numpy.random import Generator
from pydantic import BaseModel

MANNERS = (
    *("{} loudly", "{} softly", "{} in the distance", "{} in the background", "{} nearby"),
    *("{} repeatedly", "{} several times", "{} continuously", "{} briefly", "{} quietly"),
    *("{} outdoors", "{} again", "the sound of {}", "{} can be heard", "some {}", "faint {}"),
    *("{} occurs", "loud {}", "{} noises", "{} intermittently"),
)


class Sound(BaseModel, extra="forbid"):
    says: list[str]
    labels: re.Pattern[str] | None = None
    broader: list[str] = []
    near: list[str] = []
    resembles: list[str] = []
    sporadic: bool = False
    weight: float = 1.0

    @property
    def held_out(self) -> list[str]:
        """Wordings that the adapter never learns, so that later steps meet new words."""
        return [text for text in self.says[2:] if zlib.crc32(text.encode()) % 7 == 0]


@cache
def vocabulary() -> dict[str, Sound]:
    text = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    return {name: Sound(**fields) for name, fields in tomllib.loads(text).items()}


@cache
def with_broader(name: str) -> frozenset[str]:
    return frozenset({name}).union(*map(with_broader, vocabulary()[name].broader))


def sounds_named(labels: Iterable[str]) -> frozenset[str]:
    """The narrowest sounds that the labels name."""
    named = {
        name
        for label in labels
        for name, sound in vocabulary().items()
        if sound.labels and sound.labels.search(label.lower())
    }
    return frozenset(named.difference(*(with_broader(name) - {name} for name in named)))


@cache
def certain(sounds: frozenset[str]) -> frozenset[str]:
    """All that is true of a clip with these sounds."""
    return frozenset().union(*map(with_broader, sounds))


@cache
def possible(sounds: frozenset[str]) -> frozenset[str]:
    """All that may be true of it: "speech" may be a man's, and "alarm" may be beeping."""
    true = certain(sounds)
    return true | {
        name
        for name, sound in vocabulary().items()
        if sounds & with_broader(name)
        or sounds.intersection(sound.near)
        or true.intersection(sound.resembles)
        or any(name in vocabulary()[each].near for each in sounds)
    }


def with_manner(phrase: str, rng: Generator) -> str:
    return MANNERS[rng.integers(len(MANNERS))].format(phrase)
