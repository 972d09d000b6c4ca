"""Queries about a mix, with the windows that the mixer knows to be true."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, permutations
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from amr_core.core.spans import Array, lengths, runs
from amr_core.training.soundscapes.bank import Clip, ClipBank
from amr_core.training.soundscapes.mixing import Mix
from amr_core.training.soundscapes.vocabulary import certain, possible, vocabulary, with_manner

Question = tuple[str, Array]  # a query, and windows [n, 2]; none if the sound is absent
T = TypeVar("T")

RATE = 50  # steps a second of the masks here
WHILE = ("while", "while", "as", "as", "and", "with")
THEN = ("then", "and then", "followed by", "before")
WITHOUT = ("without", "but no", "with no")
BOUT_PAUSE = 1.5  # seconds; in a long recording, people mark across shorter pauses
NOWHERE = np.zeros((0, 2))


def pick(options: Sequence[T], rng: Generator) -> T:
    return options[int(rng.integers(len(options)))]


def say(sound: str, rng: Generator) -> str:
    entry = vocabulary()[sound]
    phrase = pick(entry.held_out if entry.held_out and rng.random() < 0.2 else entry.says, rng)
    return with_manner(phrase, rng) if rng.random() < 0.2 else phrase


def wording_for(clip: Clip, rng: Generator) -> str:
    """In the vocabulary's words, or in the clip's, which the encoder may never have met."""
    if clip.texts and (not clip.sounds or rng.random() < 0.15):
        return pick(clip.texts, rng)
    return say(pick(sorted(clip.sounds), rng), rng) if clip.sounds else "a noise"


def masks(mix: Mix, bursts: bool) -> dict[str, np.ndarray]:
    """When each sound is audible. A sound that another event might also be is left out."""
    sounding: dict[str, np.ndarray] = {}
    doubtful: set[str] = set()
    for event in mix.events:
        true = certain(event.clip.sounds)
        doubtful |= possible(event.clip.sounds | event.clip.doubtful) - true
        for sound in true:
            mask = sounding.setdefault(sound, np.zeros(round(mix.duration * RATE), bool))
            for start, end in event.bursts if bursts else [(event.start, event.end)]:
                mask[round(start * RATE) : round(end * RATE)] = True
    return {sound: sounding[sound] for sound in sorted(sounding) if sound not in doubtful}


def windows(mask: np.ndarray, shortest: float = 0.1, pause: float = 0.3) -> Array:
    found = runs(mask, round(pause * RATE)) / RATE
    return found[lengths(found) >= shortest]


def singles(mix: Mix, rng: Generator, bursts: bool = False) -> Iterator[Question]:
    named = {sound for event in mix.events for sound in event.clip.sounds}
    for sound, mask in masks(mix, bursts).items():
        wanted = rng.random() < (1 if sound in named or sound in ("music", "speech") else 0.2)
        if wanted and len(found := windows(mask, pause=0.3 if bursts else BOUT_PAUSE)):
            clips = [event.clip for event in mix.events if event.clip.sounds == {sound}]
            yield wording_for(clips[0], rng) if len(clips) == 1 else say(sound, rng), found


def compounds(mix: Mix, rng: Generator) -> Iterator[Question]:
    """Queries with "while", "then" and "without", and a few that sound true but are not."""
    named = {sound for event in mix.events for sound in event.clip.sounds}
    sounding = {sound: mask for sound, mask in masks(mix, bursts=False).items() if sound in named}
    for (first, a), (second, b) in permutations(sounding.items(), 2):
        if first in certain(frozenset({second})) or second in certain(frozenset({first})):
            continue
        both, alone = windows(a & b, 0.7), windows(a & ~b, 0.7)
        early, late = windows(a)[:, None], windows(b)[None]
        gaps = late[..., 0] - early[..., 1]
        rows, columns = np.nonzero(
            (gaps > -0.6) & (gaps < 3) & (late[..., 0] > early[..., 0] + 0.3)
        )
        sequences = np.stack([early[rows, 0, 0], late[0, columns, 1]], axis=1)
        steady = max(a.mean(), b.mean()) > 0.9
        for words, found, odds in (
            (WHILE, both, 0.08 if steady else 0.5),
            (THEN, sequences, 0.6),
            (WITHOUT, alone, 0.3 * bool(len(both))),
        ):
            if len(found) and rng.random() < odds:
                yield f"{say(first, rng)} {pick(words, rng)} {say(second, rng)}", found
        if not (a & b).any() and rng.random() < 0.03:
            if rng.random() < 0.6:
                yield f"{say(first, rng)} while {say(second, rng)}", NOWHERE
            elif not ((gaps > -0.6) & (gaps < 10)).any():
                yield f"{say(first, rng)} then {say(second, rng)}", NOWHERE


def absent(mix: Mix, bank: ClipBank, count: int, rng: Generator) -> Iterator[Question]:
    """Sounds that are common in the clips, and as many from anywhere in the vocabulary."""
    maybe = set().union(*(possible(e.clip.sounds | e.clip.doubtful) for e in mix.events))
    drawn = (
        sorted(bank.draw(rng).sounds if turn % 2 else [pick(list(vocabulary()), rng)])
        for turn in range(4 * count)
    )
    false = (sounds[0] for sounds in drawn if sounds and sounds[0] not in maybe)
    for sound in list(dict.fromkeys(false))[:count]:
        yield say(sound, rng), NOWHERE


def caption(mix: Mix, bank: ClipBank, rng: Generator) -> str:
    """A whole short mix in a sentence, as loosely as people write them."""
    events = [event for event in mix.events if not event.clip.background or rng.random() < 0.3]
    events = [events[i] for i in sorted(rng.permutation(len(events))[:3])] or mix.events[:1]
    events.sort(key=lambda event: event.start)
    text = wording_for(events[0].clip, rng)
    for previous, event in pairwise(events):
        ordered = event.start > previous.start + 1 and rng.random() < 0.6
        text += f" {pick(THEN if ordered else (*WHILE, 'and'), rng)} {wording_for(event.clip, rng)}"
    # Real captions name sounds that the encoder cannot detect.
    if len(events) < 3 and rng.random() < 0.25:
        missing, word = wording_for(bank.draw(rng), rng), pick((*WHILE, *THEN[1:3], "and"), rng)
        text = f"{text} {word} {missing}" if rng.random() < 0.6 else f"{missing} {word} {text}"
    return text
