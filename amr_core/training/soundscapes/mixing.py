"""Laying clips over one another, with the changes that rooms and microphones make."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
import scipy.fft
from numpy.random import Generator
from scipy import signal

from amr_core.core.spans import Array, runs
from amr_core.encoders.builtin.backbones import SAMPLE_RATE
from amr_core.training.soundscapes.bank import LEVEL_STEP, Clip, ClipBank, step_levels
from amr_core.training.soundscapes.synthesis import band_pass, play_at
from amr_core.training.soundscapes.vocabulary import certain

# Events that can also stand behind a whole scene.
STEADY = {"fan", "hum", "idling", "stream", "rain", "wind", "crowd", "washer", "children", "waves"}


@dataclass(frozen=True, eq=False)
class PlacedClip:
    clip: Clip
    bursts: Array  # [n, 2], the seconds in which it is audible

    @property
    def start(self) -> float:
        return float(self.bursts[0, 0])

    @property
    def end(self) -> float:
        return float(self.bursts[-1, 1])


@dataclass
class Mix:
    samples: Array
    events: list[PlacedClip] = field(default_factory=list)

    @classmethod
    def silent(cls, seconds: float) -> "Mix":
        return cls(np.zeros(round(seconds * SAMPLE_RATE), np.float32))

    @property
    def duration(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    def add(self, clip: Clip, sound: Array, start: float, decibels: float) -> PlacedClip | None:
        """Place a sound; what falls outside the mix is cut off."""
        offset = round(start * SAMPLE_RATE)
        audible = bursts(sound) + offset / SAMPLE_RATE
        audible = audible.clip(0, self.duration)
        audible = audible[audible[:, 1] - audible[:, 0] > 0.01]
        if len(audible) == 0:
            return None
        gain = 10 ** ((decibels - float(np.percentile(step_levels(sound), 90))) / 20)
        gain = min(gain, 8 * 10 ** (decibels / 20) / max(np.abs(sound).max(), 1e-6))
        part = sound[max(0, -offset) : len(self.samples) - offset]
        self.samples[max(0, offset) : max(0, offset) + len(part)] += gain * part
        self.events.append(PlacedClip(clip, audible))
        return self.events[-1]

    def add_background(self, bank: ClipBank, decibels: float, rng: Generator) -> None:
        """Fill the mix with an ambience, a steady machine or plain noise."""
        steady = [clips for sounds, clips in bank.by_sound.items() if sounds & STEADY]
        pools = [bank.backgrounds, *([steady[rng.integers(len(steady))]] if steady else [])]
        pool = pools[rng.integers(len(pools))]
        if pool and rng.random() < 0.7:
            clip = pool[rng.integers(len(pool))]
            self.add(clip, perform(clip, rng, self.duration, fill=True), 0, decibels)
        else:
            self.samples += 10 ** ((decibels - 6) / 20) * room_tone(len(self.samples), rng)

    def add_run(
        self, clips: Iterator[Clip], start: float, end: float, decibels: float, rng: Generator
    ) -> None:
        """Clips one after another with short pauses, as sentences or the lines of a song."""
        pause = rng.uniform(0.1, 0.6)
        while start < end - 0.5:
            clip = next(clips)
            sound = perform(clip, rng, end - start)
            self.add(clip, sound, start, decibels + rng.normal(0, 1.5))
            start += len(sound) / SAMPLE_RATE + min(rng.exponential(pause), 1.2)

    def then(self, later: "Mix") -> "Mix":
        """A hard cut to another mix."""
        moved = [replace(event, bursts=event.bursts + self.duration) for event in later.events]
        return Mix(np.concatenate([self.samples, later.samples]), self.events + moved)

    def recorded(self, rng: Generator) -> "Mix":
        """As some microphone would have caught it: coloured, and perhaps overdriven."""
        samples = colour(self.samples, rng)
        samples /= max(np.abs(samples).max(), 1e-6)
        if rng.random() < 0.2:
            samples = np.tanh(rng.uniform(1, 5) * samples)
        return Mix(samples * np.float32(10 ** rng.uniform(-1.2, 0)), self.events)


def bursts(sound: Array) -> Array:
    """Seconds [n, 2] in which a clip's sound stands out of the noise it was recorded in."""
    levels = step_levels(sound)
    floor, top = np.percentile(levels, 10), levels.max()
    threshold = max(top - 28, floor + 0.3 * (top - floor)) if top - floor > 20 else top - 28
    return runs(levels >= threshold, bridge=15) * LEVEL_STEP / SAMPLE_RATE


def room_tone(length: int, rng: Generator) -> Array:
    noise = signal.lfilter([1], [1, -rng.uniform(0.8, 0.998)], rng.standard_normal(length))
    return (noise / noise.std()).astype(np.float32)


def colour(sound: Array, rng: Generator) -> Array:
    """A random smooth frequency response, sometimes with a narrow band."""
    size = scipy.fft.next_fast_len(len(sound) + 1024, real=True)
    knots = np.r_[0, np.geomspace(80, 8000, 7)]
    decibels = rng.normal(0, 3, 8) + rng.normal(0, 4) * np.linspace(-1, 1, 8)
    gains = np.interp(np.linspace(0, 8000, size // 2 + 1), knots, 10 ** (decibels / 20))
    spectrum = scipy.fft.rfft(sound.astype(np.float32), size) * gains.astype(np.float32)
    sound = scipy.fft.irfft(spectrum, size)[: len(sound)]
    if rng.random() < 0.15:
        sound = band_pass(sound, rng.uniform(40, 350), rng.uniform(2800, 7000), order=3)
    return sound.astype(np.float32)


def reverberate(sound: Array, rng: Generator) -> Array:
    times = np.arange(int(rng.uniform(0.15, 0.9) * SAMPLE_RATE), dtype=np.float32)
    response = rng.standard_normal(len(times), np.float32) * np.exp(-7 * times / len(times))
    response *= rng.uniform(0.2, 1.5) / np.linalg.norm(response)
    response[0] = 1
    return signal.fftconvolve(sound, response)[: len(sound) + len(times) // 4]


def perform(clip: Clip, rng: Generator, seconds: float, fill: bool = False) -> Array:
    """A changed excerpt of at most `seconds`; with `fill`, repeated to be just that long."""
    length = max(1, round(seconds * SAMPLE_RATE))
    # A voice played much faster or slower changes its age and sex.
    speed = 2 ** rng.normal(0, 0.04 if "speech" in certain(clip.sounds) else 0.13)
    needed = int(length * speed) + 2
    first = rng.integers(max(1, len(clip.samples) - needed))
    sound = clip.samples[first : first + needed].astype(np.float32)
    if not fill:
        length = max(1, min(length, int((len(sound) - 2) / speed)))
    sound = play_at(sound, np.full(length, speed)).astype(np.float32)
    ramp = np.arange(length, dtype=np.float32)
    sound *= np.minimum(1, np.minimum(ramp + 1, length - ramp) / rng.uniform(40, 400))
    if not fill and length < 0.7 * SAMPLE_RATE and rng.random() < 0.4:  # brief sounds recur
        pauses = rng.uniform(0.05, 0.5) * rng.uniform(0.7, 1.3, rng.integers(2, 7)) * SAMPLE_RATE
        sound = np.concatenate([np.pad(sound, (0, int(p))) * rng.uniform(0.5, 1) for p in pauses])
    if rng.random() < 0.6:
        sound = colour(sound, rng)
    if rng.random() < 0.3:
        sound = reverberate(sound, rng)
    return sound[: round(seconds * SAMPLE_RATE)]


def cluttered(bank: ClipBank, seconds: float, events: int, rng: Generator) -> Mix:
    """One place, with sounds that come and go at random and often overlap."""
    mix = Mix.silent(seconds)
    if rng.random() < 0.92:
        mix.add_background(bank, rng.uniform(-35, -5), rng)
    for _ in range(events):
        clip = bank.draw(rng)
        lasting = len(clip.samples) > 2 * SAMPLE_RATE and rng.random() < 0.12
        sound = perform(clip, rng, seconds if lasting else rng.uniform(1, 7), fill=lasting)
        length = len(sound) / SAMPLE_RATE
        start = rng.uniform(-0.3 * length, max(0, seconds - 0.7 * length))
        mix.add(clip, sound, start, rng.uniform(-16, 0) - 4 * lasting)
    return mix.recorded(rng)


def voice_over_bed(bank: ClipBank, seconds: float, rng: Generator) -> Mix:
    """Speech above a bed of sound, or singing level with it. Either may start or stop.

    The bed is as often not music, or the encoder would take any running speech for a sign of it.
    """
    mix, sung = Mix.silent(seconds), rng.random() < 0.35
    mix.add_background(bank, rng.uniform(-45, -25 if rng.random() < 0.6 else -8), rng)
    bed = (
        bank.draw_sound("music", rng) if rng.random() < (0.75 if sung else 0.45) else bank.draw(rng)
    )
    start, end = (0, seconds) if sung else np.sort(rng.uniform(-0.6, 1.6, 2)).clip(0, 1) * seconds
    if end - start > 1 and len(bed.samples) > SAMPLE_RATE:
        decibels = rng.uniform(-8, 4) if sung else rng.uniform(-22, -2)
        mix.add(bed, perform(bed, rng, end - start, fill=True), start, decibels)
    voices = (bank.draw_sound("singing" if sung else "speech", rng) for _ in count())
    first, last = rng.uniform(-0.3, 0.5) * seconds, rng.uniform(0.6, 1.4) * seconds
    mix.add_run(voices, first, min(last, seconds), 0, rng)
    return mix.recorded(rng)
