"""Singing, whispering and crowds, made from clips of single voices."""

from collections.abc import Callable

import numpy as np
import scipy.fft
from numpy.random import Generator
from scipy import ndimage, signal, special

from amr_core.core.spans import Array
from amr_core.encoders.builtin.backbones import SAMPLE_RATE
from amr_core.training.soundscapes.synthesis import Draw, band_pass, overlay, sample_times, wander

_STFT = signal.ShortTimeFFT(signal.get_window("hann", 512), 128, SAMPLE_RATE)
_SCALE = np.array([0, 2, 3, 5, 7, 8, 10, 12, 14, 15])  # semitones


def _envelopes(speech: Array) -> Array:
    """The spectrum without its harmonics, [bins, steps]."""
    power = np.abs(_STFT.stft(np.pad(speech[: 5 * SAMPLE_RATE], (0, 512)))) ** 2
    cepstrum = scipy.fft.irfft(
        0.5 * np.log(ndimage.uniform_filter1d(power, 5, 0).clip(1e-8)), axis=0
    )
    cepstrum[36:-35] = 0
    return np.exp(scipy.fft.rfft(cepstrum, axis=0).real)


def _filtered(source: Array, envelopes: Array) -> Array:
    spectrum = _STFT.stft(source)
    steps = envelopes.take(np.arange(spectrum.shape[1]), 1, mode="clip")
    return _STFT.istft(spectrum * steps, k1=len(source))


def singing(rng: Generator, draw: Draw) -> Array:
    """A vocoder: the speech's vowels are lengthened, and a melody replaces its pitch."""
    voice, lowest = [("man", 100), ("woman", 185), ("speech", 140)][rng.integers(3)]
    envelopes = _envelopes(draw(voice))
    low, high = envelopes[4:48].mean(0), envelopes[110:].mean(0)
    loudness = ndimage.gaussian_filter1d(low / low.max(), 3)
    voicing = (low / (low + 2 * high)) ** 0.5 * (loudness > 0.03)
    dips = signal.find_peaks(-loudness, prominence=0.04)[0]
    syllable = dips.searchsorted(np.arange(len(low)))
    holds = rng.uniform(0.3, 3.5) * rng.exponential(1, len(dips) + 1)
    dwell = np.cumsum(0.8 + holds[syllable] * voicing * loudness**0.5)
    steps = np.interp(np.arange(min(dwell[-1], 1200)), dwell, np.arange(len(low))).astype(int)

    times = sample_times(len(steps) * _STFT.delta_t + 0.05)
    degrees = (rng.integers(8) + rng.integers(-2, 3, len(holds)).cumsum()).clip(0, len(_SCALE) - 1)
    notes = ndimage.gaussian_filter1d(1.0 * _SCALE[degrees][syllable[steps]], rng.uniform(2, 7))
    step_times = np.arange(len(steps)) * _STFT.delta_t
    semitones = np.interp(times, step_times, notes) + rng.uniform(0, 7)
    semitones += rng.uniform(0, 0.6) * np.sin(2 * np.pi * rng.uniform(4.5, 6.5) * times)
    voiced = np.interp(times, step_times, voicing[steps]) ** rng.uniform(0.1, 0.6)
    source = (1.02 - voiced) * rng.uniform(0.5, 1.5) * rng.normal(size=len(times))
    for interval in [[0], [0], [0, 0], [0, rng.choice([3, 4, 5, 7, 12])]][rng.integers(4)]:
        drift = 0.35 * wander(rng, len(times), 6) + 0.12 * wander(rng, len(times), 90)
        hertz = lowest * 2 ** ((semitones + interval + drift) / 12)
        count = 2 * int(7800 / hertz.max()) + 1  # a pulse train with no partial past 8 kHz
        phase = 2 * np.pi * np.cumsum(hertz) / SAMPLE_RATE
        source += voiced * (special.diric(phase, count) - 1 / count) * count**0.5
    # Recorded singing is brighter than speech, and more even in level.
    levelling = (loudness[steps] + 0.08) ** -rng.uniform(0.1, 0.5)
    return _filtered(source, envelopes[:, steps] ** rng.uniform(0.6, 0.9) * levelling)


def humming(rng: Generator, draw: Draw) -> Array:
    return band_pass(singing(rng, draw), 80, rng.uniform(350, 600))


def whisper(rng: Generator, draw: Draw) -> Array:
    envelopes = _envelopes(draw("speech"))
    breath = band_pass(rng.normal(size=envelopes.shape[1] * _STFT.hop), 900, 7900)
    return _filtered(breath, envelopes**0.8)


def crowd(rng: Generator, draw: Draw) -> Array:
    return _many(rng, [draw("speech") for _ in range(rng.integers(5, 14))])


def cheering(rng: Generator, draw: Draw) -> Array:
    sounds = rng.choice(["scream", "shout", "applause", "children"], rng.integers(10, 25))
    return _many(rng, [draw(sound) for sound in sounds])


def crowd_laugh(rng: Generator, draw: Draw) -> Array:
    return _many(rng, [draw("laugh") for _ in range(rng.integers(5, 14))])


def radio_voice(rng: Generator, draw: Draw) -> Array:
    voice = band_pass(draw(rng.choice(["man", "man", "woman"])), 400, 2800, order=3)
    driven = np.tanh(rng.uniform(0.5, 3) * voice / voice.std())
    return band_pass(driven + rng.uniform(0, 0.1) * rng.normal(size=len(voice)), 300, 3400, order=4)


def _many(rng: Generator, voices: list[Array]) -> Array:
    return overlay(voices, len(sample_times(rng.uniform(4, 9))), rng)


# Keyed by the sound's name in the vocabulary.
SYNTHESISERS: dict[str, Callable[[Generator, Draw], Array]] = {
    maker.__name__: maker
    for maker in (singing, humming, whisper, crowd, cheering, crowd_laugh, radio_voice)
}
