"""Synthetic bird species. To an encoder all are birds; only their spectrograms tell them apart."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from amr_core.core.spans import Array
from amr_core.encoders.builtin.backbones import SAMPLE_RATE
from amr_core.training.soundscapes.synthesis import harmonics, sample_times, wander


@dataclass(frozen=True)
class Syllable:
    seconds: float
    contour: Array  # Hz, at even steps through the syllable
    buzz: float  # depth of a fast vibrato, as a share of the pitch
    buzz_rate: float  # Hz

    @classmethod
    def draw(cls, pitch: float, seconds: float, rng: Generator) -> "Syllable":
        octaves = rng.normal(0, 0.18) + rng.normal(0, rng.uniform(0.03, 0.3), rng.integers(2, 6))
        buzz = rng.uniform(0.02, 0.15) * (rng.random() < 0.3)
        contour = (pitch * 2**octaves).clip(300, 7600)
        return cls(seconds * 2 ** rng.normal(0, 0.4), contour, buzz, rng.uniform(25, 140))

    def sing(self, partials: int, shift: float, tempo: float, rng: Generator) -> Array:
        times = sample_times(self.seconds / tempo)
        contour = self.contour * shift * 2 ** rng.normal(0, 0.03, len(self.contour))
        hertz = np.interp(times, np.linspace(0, times[-1], len(contour)), contour)
        hertz *= 1 + self.buzz * np.sin(2 * np.pi * self.buzz_rate * times)
        envelope = np.sqrt(np.hanning(len(times))) * (1 + 0.4 * wander(rng, len(times), 30))
        return harmonics(hertz.clip(max=7800), partials, 1.5) * envelope


@dataclass(frozen=True)
class Species:
    syllables: tuple[Syllable, ...]
    partials: int
    pause: float  # seconds between syllables
    repeats: int  # of a syllable, before the next
    in_order: bool
    seconds: float  # of a usual song

    @classmethod
    def draw(cls, rng: Generator) -> "Species":
        pitch = rng.uniform(2200, 6200) if rng.random() < 0.85 else rng.uniform(500, 2200)
        length = np.exp(rng.uniform(np.log(0.04), np.log(0.3)))
        count = rng.choice([1, 2, 3, 4, 10])
        return cls(
            syllables=tuple(Syllable.draw(pitch, length, rng) for _ in range(count)),
            partials=rng.choice([1, 1, 2, 6]),
            pause=np.exp(rng.uniform(np.log(0.02), np.log(0.3))),
            repeats=rng.choice([1, 1, 1, 3, 6]),
            in_order=rng.random() < 0.5,
            seconds=np.exp(rng.uniform(np.log(0.5), np.log(4.5))),
        )

    def sing(self, rng: Generator) -> Array:
        """One song. No two are the same in pitch, tempo or length."""
        shift, tempo = 2 ** rng.normal(0, [0.04, 0.08])
        length = self.seconds * 2 ** rng.normal(0, 0.5) * SAMPLE_RATE
        parts: list[Array] = []
        while sum(map(len, parts)) < length:
            if len(parts) % self.repeats == 0:
                place = len(parts) // self.repeats if self.in_order else rng.integers(100)
            syllable = self.syllables[place % len(self.syllables)]
            sound = syllable.sing(self.partials, shift, tempo, rng) * rng.uniform(0.5, 1)
            pause = self.pause / tempo * 2 ** rng.normal(0, 0.2)
            parts.append(np.pad(sound, (0, int(pause * SAMPLE_RATE))))
        return np.concatenate(parts).astype(np.float32)
