"""Everyday sounds that the clips lack, made from oscillators or from other clips."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import signal

from amr_core.core.spans import Array
from amr_core.encoders.builtin.backbones import SAMPLE_RATE

Draw = Callable[[str], Array]  # a random real clip of the named sound


def _times(seconds: float) -> Array:
    return np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE


def _tone(hertz: Array, partials: int, slope: float) -> Array:
    phase = 2 * np.pi * np.cumsum(hertz) / SAMPLE_RATE
    audible = range(1, 1 + max(1, min(partials, int(7800 / hertz.max()))))
    return np.sum([np.sin(k * phase) / k**slope for k in audible], axis=0)


def _wander(rng: Generator, length: int, knots_per_second: float) -> Array:
    """A smooth random walk in -1 to 1."""
    knots = rng.uniform(-1, 1, 2 + int(knots_per_second * length / SAMPLE_RATE))
    at = np.linspace(0, len(knots) - 1, length)
    return np.interp(at - np.sin(2 * np.pi * at) / (2 * np.pi), np.arange(len(knots)), knots)


def _gate(times: Array, on: float, off: float) -> Array:
    within = times % (on + off)
    return np.clip(np.minimum(within, on - within) / 0.005, 0, 1)


def band_pass(sound: Array, low: float, high: float, order: int = 2) -> Array:
    band = signal.butter(order, [low, min(high, 7900)], "bandpass", fs=SAMPLE_RATE, output="sos")
    return signal.sosfilt(band, sound)


def play_at(sound: Array, speeds: Array) -> Array:
    """Loop a sound at a speed that changes from sample to sample."""
    return np.interp(np.cumsum(speeds) % (len(sound) - 1), np.arange(len(sound)), sound)


def beep(rng: Generator, _: Draw) -> Array:
    on, off = rng.uniform(0.05, 0.7), rng.uniform(0.05, 0.9)
    times = _times((on + off) * rng.integers(1, 6))
    hertz = rng.uniform(600, 3500) * rng.choice([1, 1, 1.25], 8)[(times // (on + off)).astype(int)]
    return _tone(hertz, int(rng.integers(1, 6)), rng.uniform(1, 3)) * _gate(times, on, off)


def telephone_tone(rng: Generator, _: Draw) -> Array:
    times = _times(rng.uniform(2, 6))
    pair = rng.choice([[350, 440], [425, 425], [440, 480], [480, 620], [400, 450]])
    on, off = rng.choice(np.array([[9, 0], [9, 0], [0.5, 0.5], [0.25, 0.25], [2, 2]]))
    return np.tanh(np.sin(2 * np.pi * pair * times[:, None]).sum(1) / 2) * _gate(times, on, off)


def keypad(rng: Generator, _: Draw) -> Array:
    times = _times(0.5)
    rows, columns = [697, 770, 852, 941], [1209, 1336, 1477]
    keys = [[rng.choice(rows), rng.choice(columns)] for _ in range(rng.integers(2, 9))]
    tones = [np.sin(2 * np.pi * times[:, None] * key).sum(1) for key in keys]
    held = [tone * _gate(times, rng.uniform(0.08, 0.2), 1) for tone in tones]
    return np.concatenate([tone[: rng.integers(3600, 8000)] for tone in held])


def telephone_ring(rng: Generator, _: Draw) -> Array:
    times = _times(rng.uniform(1, 6))
    rate, pitch = rng.uniform(10, 25), rng.uniform(800, 2000)
    if rng.random() < 0.5:  # an electronic warble, or else a struck bell
        ring = _tone(pitch * (1 + 0.12 * signal.square(2 * np.pi * rate * times)), 4, 1.5)
    else:
        modes = pitch * rng.uniform(0.8, 3.8, 6)
        ring = np.sin(2 * np.pi * modes * times[:, None]).sum(1) * np.exp(-1.5 * (times * rate % 1))
    return ring * _gate(times, rng.uniform(0.8, 2), rng.uniform(0.3, 2))


def ding(rng: Generator, _: Draw) -> Array:
    times = _times(rng.uniform(0.7, 2.5))[:, None]
    modes = rng.uniform(500, 2200) * np.r_[1, rng.uniform(1.5, 3.5, 3)]
    decays = rng.uniform(3, 9, 4) / times[-1]
    return (np.sin(2 * np.pi * modes * times) * np.exp(-decays * times)) @ np.r_[1, rng.random(3)]


def whistling(rng: Generator, _: Draw) -> Array:
    length = len(_times(rng.uniform(0.7, 5)))
    hertz = rng.uniform(1000, 2200) * 2 ** (0.35 * _wander(rng, length, rng.uniform(1.5, 5)))
    hertz *= 1 + 0.008 * _wander(rng, length, 14)
    breath = 0.03 * band_pass(rng.normal(size=length), 1000, 4000)
    return (_tone(hertz, 2, 6) + breath) * np.clip(2 * _wander(rng, length, 5) + 1.2, 0, 1)


def hiss(rng: Generator, _: Draw) -> Array:
    times = _times(rng.uniform(0.4, 5))
    noise = band_pass(rng.normal(size=len(times)), rng.uniform(1200, 4500), rng.uniform(6000, 9000))
    bursts = _gate(times, rng.uniform(0.3, 4), rng.uniform(0.1, 0.6))
    return noise * bursts * np.exp(-rng.uniform(0, 2) * times / times[-1])


def hum(rng: Generator, _: Draw) -> Array:
    length = len(_times(rng.uniform(3, 8)))
    tone = _tone(np.full(length, rng.uniform(50, 160)), 12, rng.uniform(1, 2))
    return tone + rng.uniform(0, 2) * band_pass(rng.normal(size=length), 40, 500)


def buzzer(rng: Generator, _: Draw) -> Array:
    times = _times(rng.uniform(0.5, 4))
    hertz = rng.uniform(90, 400) * (1 + 0.01 * _wander(rng, len(times), 8))
    return _tone(hertz, 30, rng.uniform(0.2, 0.9)) * _gate(times, rng.uniform(0.4, 4), 0.3)


def whoosh(rng: Generator, _: Draw) -> Array:
    length = len(_times(rng.uniform(0.3, 1.5)))
    swell = np.hanning(length) ** rng.uniform(1, 3)
    noise = band_pass(rng.normal(size=length), 300, rng.uniform(700, 2000))
    return play_at(noise, 0.5 + 1.5 * swell) * swell


def thump(rng: Generator, _: Draw) -> Array:
    times = _times(rng.uniform(0.25, 0.7))
    body = band_pass(rng.normal(size=len(times)), 40, rng.uniform(150, 600))
    return body * np.exp(-times / rng.uniform(0.03, 0.12))


def microphone_wind(rng: Generator, _: Draw) -> Array:
    length = len(_times(rng.uniform(3, 9)))
    gusts = np.exp(1.2 * _wander(rng, length, 1.5) + 0.8 * _wander(rng, length, 14))
    rumble = band_pass(rng.normal(size=length), 20, rng.uniform(60, 250), order=1) * gusts
    return np.tanh(rng.uniform(0.2, 1) * rumble / rumble.std())


def revving(rng: Generator, draw: Draw) -> Array:
    length = len(_times(rng.uniform(3, 8)))
    throttle = 2 ** (0.8 + 0.8 * _wander(rng, length, rng.uniform(0.6, 2)))
    body = play_at(draw("idling"), throttle)
    jitter = 1 + 0.03 * _wander(rng, length, 120)
    firing = _tone(rng.uniform(30, 80) * throttle * jitter, 24, rng.uniform(0.6, 1.3))
    return (body / body.std() + rng.uniform(0, 1.5) * firing) * throttle


def passing(rng: Generator, draw: Draw) -> Array:
    times = _times(rng.uniform(3, 8))
    road = (times - rng.uniform(0.35, 0.65) * times[-1]) / rng.uniform(0.4, 1.2)
    distance = np.hypot(road, 1)
    engine = play_at(draw("idling"), rng.uniform(1.3, 3) * (1 - 0.08 * road / distance))
    tyres = band_pass(rng.normal(size=len(times)), 400, rng.uniform(1200, 2500), order=1)
    return (engine / engine.std() + rng.uniform(0, 4) * tyres) / distance


def crowd(rng: Generator, draw: Draw) -> Array:
    length = len(_times(rng.uniform(4, 9)))
    speakers = rng.choice(["man", "woman", "child"], rng.integers(5, 14), p=[0.45, 0.45, 0.1])
    voices = [np.roll(np.resize(draw(s), length), rng.integers(length)) for s in speakers]
    return np.sum([voice / voice.std() * rng.uniform(0.4, 1) for voice in voices], axis=0)


def radio_voice(rng: Generator, draw: Draw) -> Array:
    voice = band_pass(draw(rng.choice(["man", "man", "woman"])), 400, 2800, order=3)
    driven = np.tanh(rng.uniform(0.5, 3) * voice / voice.std())
    return band_pass(driven + rng.uniform(0, 0.1) * rng.normal(size=len(voice)), 300, 3400, order=4)


# Keyed by the sound's name in the vocabulary.
SYNTHESISERS: dict[str, Callable[[Generator, Draw], Array]] = {
    maker.__name__: maker
    for maker in (
        *(beep, telephone_tone, keypad, telephone_ring, ding, whistling, hiss, hum, buzzer),
        *(whoosh, thump, microphone_wind, revving, passing, crowd, radio_voice),
    )
}
