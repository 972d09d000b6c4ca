"""Collections of soundscapes in which a few kinds of sound recur, a new take each time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import signal

from amr_core.core.spans import Array
from amr_core.encoders.builtin.backbones import SAMPLE_RATE
from amr_core.training.matcher.birds import Species
from amr_core.training.soundscapes.bank import Clip, ClipBank
from amr_core.training.soundscapes.mixing import Mix, colour, perform, reverberate, room_tone
from amr_core.training.soundscapes.synthesis import play_at
from amr_core.training.soundscapes.vocabulary import certain, possible

_UNNAMED = Clip(np.zeros(0), frozenset(), ())
FAMILIES = (
    {"voice", "cough", "sneeze", "breathing", "snore", "yawn", "drinking", "eating", "scrape"},
    {"door", "drawer", "knock", "typing", "click", "keys", "rustle", "clink", "chop", "thump"},
    {"music", "drum", "bell", "beep", "horn"},
    {"animal"},
    {"cough", "sneeze", "laugh", "crying", "scream", "yawn", "door", "keys", "typing", "paper"},
    {"machine", "engine", "tool", "water"},
)

# The samples of a new take, and its source: empty where all takes of the kind share one.
Kind = Callable[[Generator], tuple[Array, str]]


@dataclass(frozen=True)
class Take:
    kind: int
    source: str
    start: float
    end: float
    frequencies: tuple[float, float]  # as someone would box it on a spectrogram


Soundscape = tuple[Array, list[Take]]


def collection(bank: ClipBank, number: int) -> Iterator[Soundscape]:
    """Of unrelated sounds, of sounds of one family, or of a recorder outdoors."""
    rng = np.random.default_rng([number, len(bank.clips)])
    if is_outdoors(number):
        return _outdoors(bank, rng)
    return _everyday(bank, FAMILIES[number // 2 % len(FAMILIES)] if number % 2 else None, rng)


def is_outdoors(number: int) -> bool:
    return number % 4 == 2


def _everyday(bank: ClipBank, family: set[str] | None, rng: Generator) -> Iterator[Soundscape]:
    """Sounds over changing backgrounds: one after another, or overlapping."""
    kinds: list[Kind] = []
    taken: frozenset[str] = frozenset()
    for attempt in range(2000):
        clip = bank.draw(rng)
        fits = not family or attempt > 1000 or bool(certain(clip.sounds) & family)
        clips = bank.by_sound[clip.sounds] if clip.sounds else [clip]
        # Most sounds have few clips, and takes of one clip are too easy to match.
        fits = fits and (len({each.source for each in clips}) > 2 or rng.random() < 0.25)
        if fits and not clip.sounds & taken and len(kinds) < 12:
            taken |= certain(clip.sounds) if family else possible(clip.sounds)
            kinds += _kinds_of(clips, rng)
    backgrounds = [clip for clip in bank.backgrounds if not clip.sounds & taken]
    for _ in range(8):
        mix, takes = Mix.silent(25), list[Take]()
        _add_background(mix, backgrounds, rng.uniform(-35, -8), rng)
        present = rng.permutation(len(kinds))[: rng.integers(3, 9)]
        least_pause, start = rng.choice([0.5, 0.5, 0.5, -1.5]), rng.uniform(0, 2)
        while start < mix.duration - 1.5:
            kind = int(rng.choice(present))
            takes += _add_take(mix, kinds, kind, start, rng.uniform(-12, 0), rng)
            start = max(start + 0.5, takes[-1].end + least_pause + rng.uniform(0, 2))
        if rng.random() < 0.12 and len(present) < len(kinds):  # one lasts through most of it
            kind = int(rng.choice(np.setdiff1d(range(len(kinds)), present)))
            start, end = rng.uniform(-8, 6), rng.uniform(20, 34)
            start, first = max(start, 0), len(takes)
            while start < min(end, mix.duration - 0.5):
                takes += _add_take(mix, kinds, kind, start, -8, rng)
                start = takes[-1].end + 0.05
            takes[first:] = [replace(takes[first], end=takes[-1].end)]
        yield mix.recorded(rng).samples, takes


def _outdoors(bank: ClipBank, rng: Generator) -> Iterator[Soundscape]:
    """One recorder's short files: a chorus of near and far birds by day, and none by night."""
    real = [clip for clip in bank.clips if certain(clip.sounds) & {"songbird", "frog", "crickets"}]
    chosen = rng.permutation(len(real))[:2]
    kinds = [_kind_of([real[row]], 2 ** rng.uniform(-0.5, 0.5), 1, rng) for row in chosen]
    kinds += [_song_of(Species.draw(rng)) for _ in range(7)]
    places = [bank.backgrounds[row] for row in rng.permutation(len(bank.backgrounds))[:2]]
    microphone = rng.integers(2**32)
    for _ in range(14):
        mix, takes = Mix.silent(10), list[Take]()
        _add_background(mix, places, rng.uniform(-30, -10), rng)
        if rng.random() < 0.85:
            for _ in range(rng.integers(8)):  # too far off to be told apart
                song = reverberate(Species.draw(rng).sing(rng), rng)
                mix.add(_UNNAMED, song, rng.uniform(-1, 9), rng.uniform(-30, -14))
            for kind in rng.choice(len(kinds), rng.integers(1, 6), replace=False).tolist():
                start, decibels = rng.uniform(-1, 7), rng.uniform(-16, 0)
                while start < 9:
                    takes += (new := _add_take(mix, kinds, kind, start, decibels, rng))
                    start = max([start, *(take.end for take in new)]) + rng.uniform(1.5, 8)
        yield Mix(mix.samples).recorded(np.random.default_rng(microphone)).samples, takes


def _kinds_of(clips: list[Clip], rng: Generator) -> list[Kind]:
    """One kind, or two that an encoder takes for one, as it does with sounds that it never learnt.

    Another speed or direction makes a new kind.
    """
    speed = 2 ** (rng.uniform(-1.2, 1.2) * (rng.random() < 0.4))
    direction, choice = rng.choice([1, 1, 1, 1, -1]), rng.random()
    sources = rng.permutation(sorted({clip.source for clip in clips}))[:2]
    if choice < 0.15:
        groups = ([clip for clip in clips if clip.source == source] for source in sources)
        return [_kind_of(group, speed, direction, rng) for group in groups]
    kinds = [_kind_of(clips, speed, direction, rng)]
    if choice < 0.35:
        other = speed * 2 ** (rng.uniform(0.6, 1) * (1 if speed < 1 else -1))
        kinds.append(_kind_of(clips, other, rng.choice([1, -1]), rng))
    return kinds


def _kind_of(clips: list[Clip], speed: float, direction: int, rng: Generator) -> Kind:
    seconds, is_varied = rng.uniform(1, 3.5), len({clip.source for clip in clips}) > 1

    def take(rng: Generator) -> tuple[Array, str]:
        clip = clips[rng.integers(len(clips))]
        sound = perform(clip, rng, speed * seconds * rng.uniform(0.6, 1.5))[::direction]
        speeds = np.full(max(2, int((len(sound) - 2) / speed)), speed)
        return play_at(sound, speeds).astype(np.float32), clip.source * is_varied

    return take


def _song_of(species: Species) -> Kind:
    return lambda rng: (colour(reverberate(species.sing(rng), rng), rng), "")


def _add_take(
    mix: Mix, kinds: list[Kind], kind: int, start: float, decibels: float, rng: Generator
) -> list[Take]:
    """Empty if it falls outside the mix."""
    sound, source = kinds[kind](rng)
    event = mix.add(_UNNAMED, sound, start, decibels)
    return [Take(kind, source, event.start, event.end, _frequencies(sound))] if event else []


def _frequencies(sound: Array) -> tuple[float, float]:
    hertz, power = signal.welch(np.pad(sound, (0, 256)), SAMPLE_RATE)
    strong = hertz[power >= power.max() / 100]
    return float(0.9 * strong[0]), float(1.1 * strong[-1] + 100)


def _add_background(mix: Mix, clips: list[Clip], decibels: float, rng: Generator) -> None:
    if clips and rng.random() < 0.65:
        clip = clips[rng.integers(len(clips))]
        mix.add(clip, perform(clip, rng, mix.duration, fill=True), 0, decibels)
    else:
        mix.samples += 10 ** (decibels / 20) * room_tone(round(mix.duration * SAMPLE_RATE), rng)
