"""Everyday sounds that the clips lack, made from oscillators or from other clips."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import signal

from amr_core.core.spans import Array
from amr_core.encoders.builtin.backbones import SAMPLE_RATE

Draw = Callable[[str], Array]  # a random real clip of the named sound


def sample_times(seconds: float) -> Array:
    return np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE


def harmonics(hertz: Array, partials: int, slope: float) -> Array:
    phase = 2 * np.pi * np.cumsum(hertz) / SAMPLE_RATE
    audible = range(1, 1 + max(1, min(partials, int(7800 / hertz.max()))))
    return np.sum([np.sin(k * phase) / k**slope for k in audible], axis=0)


def wander(rng: Generator, length: int, knots_per_second: float) -> Array:
    """A smooth random walk in -1 to 1."""
    knots = rng.uniform(-1, 1, 2 + int(knots_per_second * length / SAMPLE_RATE))
    at = np.linspace(0, len(knots) - 1, length)
    return np.interp(at - np.sin(2 * np.pi * at) / (2 * np.pi), np.arange(len(knots)), knots)


def gate(times: Array, on: float, off: float) -> Array:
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
    times = sample_times((on + off) * rng.integers(1, 6))
    hertz = rng.uniform(600, 3500) * rng.choice([1, 1, 1.25], 8)[(times // (on + off)).astype(int)]
    return harmonics(hertz, int(rng.integers(1, 6)), rng.uniform(1, 3)) * gate(times, on, off)


def telephone_tone(rng: Generator, _: Draw) -> Array:
    times = sample_times(rng.uniform(2, 6))
    pair = rng.choice([[350, 440], [425, 425], [440, 480], [480, 620], [400, 450]])
    on, off = rng.choice(np.array([[9, 0], [9, 0], [0.5, 0.5], [0.25, 0.25], [2, 2]]))
    return np.tanh(np.sin(2 * np.pi * pair * times[:, None]).sum(1) / 2) * gate(times, on, off)


def keypad(rng: Generator, _: Draw) -> Array:
    times = sample_times(0.5)
    rows, columns = [697, 770, 852, 941], [1209, 1336, 1477]
    keys = [[rng.choice(rows), rng.choice(columns)] for _ in range(rng.integers(2, 9))]
    tones = [np.sin(2 * np.pi * times[:, None] * key).sum(1) for key in keys]
    held = [tone * gate(times, rng.uniform(0.08, 0.2), 1) for tone in tones]
    return np.concatenate([tone[: rng.integers(3600, 8000)] for tone in held])


def telephone_ring(rng: Generator, _: Draw) -> Array:
    times = sample_times(rng.uniform(1, 6))
    rate, pitch = rng.uniform(10, 25), rng.uniform(800, 2000)
    if rng.random() < 0.5:  # an electronic warble, or else a struck bell
        ring = harmonics(pitch * (1 + 0.12 * signal.square(2 * np.pi * rate * times)), 4, 1.5)
    else:
        modes = pitch * rng.uniform(0.8, 3.8, 6)
        ring = np.sin(2 * np.pi * modes * times[:, None]).sum(1) * np.exp(-1.5 * (times * rate % 1))
    return ring * gate(times, rng.uniform(0.8, 2), rng.uniform(0.3, 2))


def ding(rng: Generator, _: Draw) -> Array:
    times = sample_times(rng.uniform(0.7, 2.5))[:, None]
    modes = rng.uniform(500, 2200) * np.r_[1, rng.uniform(1.5, 3.5, 3)]
    decays = rng.uniform(3, 9, 4) / times[-1]
    return (np.sin(2 * np.pi * modes * times) * np.exp(-decays * times)) @ np.r_[1, rng.random(3)]


def whistling(rng: Generator, _: Draw) -> Array:
    length = len(sample_times(rng.uniform(0.7, 5)))
    hertz = rng.uniform(1000, 2200) * 2 ** (0.35 * wander(rng, length, rng.uniform(1.5, 5)))
    hertz *= 1 + 0.008 * wander(rng, length, 14)
    breath = 0.03 * band_pass(rng.normal(size=length), 1000, 4000)
    return (harmonics(hertz, 2, 6) + breath) * np.clip(2 * wander(rng, length, 5) + 1.2, 0, 1)


def hiss(rng: Generator, _: Draw) -> Array:
    times = sample_times(rng.uniform(0.4, 5))
    noise = band_pass(rng.normal(size=len(times)), rng.uniform(1200, 4500), rng.uniform(6000, 9000))
    bursts = gate(times, rng.uniform(0.3, 4), rng.uniform(0.1, 0.6))
    return noise * bursts * np.exp(-rng.uniform(0, 2) * times / times[-1])


def hum(rng: Generator, _: Draw) -> Array:
    length = len(sample_times(rng.uniform(3, 8)))
    tone = harmonics(np.full(length, rng.uniform(50, 160)), 12, rng.uniform(1, 2))
    return tone + rng.uniform(0, 2) * band_pass(rng.normal(size=length), 40, 500)


def buzzer(rng: Generator, _: Draw) -> Array:
    times = sample_times(rng.uniform(0.5, 4))
    hertz = rng.uniform(90, 400) * (1 + 0.01 * wander(rng, len(times), 8))
    return harmonics(hertz, 30, rng.uniform(0.2, 0.9)) * gate(times, rng.uniform(0.4, 4), 0.3)


def whoosh(rng: Generator, _: Draw) -> Array:
    length = len(sample_times(rng.uniform(0.3, 1.5)))
    swell = np.hanning(length) ** rng.uniform(1, 3)
    noise = band_pass(rng.normal(size=length), 300, rng.uniform(700, 2000))
    return play_at(noise, 0.5 + 1.5 * swell) * swell


def thump(rng: Generator, _: Draw) -> Array:
    times = sample_times(rng.uniform(0.25, 0.7))
    body = band_pass(rng.normal(size=len(times)), 40, rng.uniform(150, 600))
    return body * np.exp(-times / rng.uniform(0.03, 0.12))


def microphone_wind(rng: Generator, _: Draw) -> Array:
    length = len(sample_times(rng.uniform(3, 9)))
    gusts = np.exp(1.2 * wander(rng, length, 1.5) + 0.8 * wander(rng, length, 14))
    rumble = band_pass(rng.normal(size=length), 20, rng.uniform(60, 250), order=1) * gusts
    return np.tanh(rng.uniform(0.2, 1) * rumble / rumble.std())


def revving(rng: Generator, draw: Draw) -> Array:
    length = len(sample_times(rng.uniform(3, 8)))
    throttle = 2 ** (0.8 + 0.8 * wander(rng, length, rng.uniform(0.6, 2)))
    body = play_at(draw("idling"), throttle)
    jitter = 1 + 0.03 * wander(rng, length, 120)
    firing = harmonics(rng.uniform(30, 80) * throttle * jitter, 24, rng.uniform(0.6, 1.3))
    return (body / body.std() + rng.uniform(0, 1.5) * firing) * throttle


def passing(rng: Generator, draw: Draw) -> Array:
    times = sample_times(rng.uniform(3, 8))
    road = (times - rng.uniform(0.35, 0.65) * times[-1]) / rng.uniform(0.4, 1.2)
    distance = np.hypot(road, 1)
    engine = play_at(draw("idling"), rng.uniform(1.3, 3) * (1 - 0.08 * road / distance))
    tyres = band_pass(rng.normal(size=len(times)), 400, rng.uniform(1200, 2500), order=1)
    return (engine / engine.std() + rng.uniform(0, 4) * tyres) / distance


def _impacts(rng: Generator, onsets: Array, gains: Array, modes: Array, decay: float) -> Array:
    """An object that rings at `modes` (Hz) for about `decay` seconds, struck at each onset."""
    times = sample_times(min(6 * decay, 2))[:, None]
    partials = np.sin(2 * np.pi * modes * times) * np.exp(
        -times / (decay * rng.uniform(0.4, 1, len(modes)))
    )
    sound = np.zeros(int(onsets.max() * SAMPLE_RATE) + len(times) + 1)
    for onset, gain in zip((onsets * SAMPLE_RATE).astype(int), gains, strict=True):
        sound[onset : onset + len(times)] += gain * (partials @ rng.random(len(modes)))
        sound[onset : onset + 60] += gain * rng.normal(size=60)
    return sound


def coin(rng: Generator, _: Draw) -> Array:
    bounces = rng.uniform(0.1, 0.3) * rng.uniform(0.6, 0.8) ** np.arange(rng.integers(3, 7))
    spin = np.linspace(0.07, 0.015, rng.choice([0, int(rng.integers(10, 40))]))
    gaps = np.r_[bounces, spin]
    modes = rng.uniform(2300, 7800, 5)
    return _impacts(rng, gaps.cumsum(), gaps**0.5, modes, rng.uniform(0.03, 0.15))


def bounce(rng: Generator, _: Draw) -> Array:
    gaps = rng.uniform(0.35, 0.7) * rng.choice([1, 1, 0.8]) ** np.arange(rng.integers(3, 9))
    modes = np.r_[rng.uniform(60, 200, 5), rng.uniform(800, 1100) * np.array([1, 1.6])]
    return _impacts(rng, gaps.cumsum(), gaps, modes, rng.uniform(0.03, 0.07))


def ping_pong(rng: Generator, _: Draw) -> Array:
    gaps = rng.uniform(0.2, 0.5, rng.integers(3, 11))
    modes = rng.uniform(700, 5000, 6)
    return _impacts(rng, gaps.cumsum(), rng.uniform(0.4, 1, len(gaps)), modes, 0.012)


def dice(rng: Generator, _: Draw) -> Array:
    gaps = rng.exponential(0.05, rng.integers(8, 26))
    gains = np.linspace(1, 0.15, len(gaps)) * rng.uniform(0.4, 1, len(gaps))
    return _impacts(rng, gaps.cumsum(), gains, rng.uniform(500, 6000, 12), 0.007)


def chimes(rng: Generator, _: Draw) -> Array:
    tubes = rng.uniform(500, 1500) * 2 ** (np.array([0, 2, 4, 7, 9]) / 12)
    length = len(sample_times(rng.uniform(3, 6)))
    strikes = (
        _impacts(rng, rng.uniform(0, 5, 4), rng.random(4), tube * np.array([1, 2.76]), 0.5)
        for tube in tubes
    )
    return np.sum([np.pad(part, (0, length))[:length] for part in strikes], axis=0)


def doorbell(rng: Generator, _: Draw) -> Array:
    pitch, gap = rng.uniform(550, 900), rng.uniform(0.3, 0.8)
    high, low = (
        _impacts(rng, np.array([onset]), np.ones(1), hertz * np.array([1, 1, 1, 2.76, 5.4]), 0.6)
        for onset, hertz in ((0, pitch), (gap, 0.8 * pitch))
    )
    return np.pad(high, (0, len(low) - len(high))) + low


def zipper(rng: Generator, _: Draw) -> Array:
    low, pulls = rng.uniform(400, 2000), []
    for _pull in range(rng.integers(1, 4)):
        length = len(sample_times(rng.uniform(0.3, 1)))
        speed = np.hanning(length) ** 0.5 * (1 + 0.3 * wander(rng, length, 8))
        teeth = np.cumsum(speed) * rng.uniform(120, 600) / SAMPLE_RATE
        clicks = np.exp(-8 * (teeth % 1)) * (2 + rng.normal(size=length)) * speed
        pulls.append(np.pad(clicks, (0, int(rng.integers(800, 6000)))))
    return band_pass(np.concatenate(pulls), low, rng.uniform(5000, 9000), order=1)


def tear(rng: Generator, _: Draw) -> Array:
    length = len(sample_times(rng.uniform(0.5, 2)))
    crackle = np.exp(1.5 * wander(rng, length, 300) + wander(rng, length, 12))
    noise = band_pass(rng.normal(size=length), rng.uniform(500, 1500), 7000, order=1)
    return noise * crackle * np.hanning(length) ** 0.3


def vibration(rng: Generator, _: Draw) -> Array:
    times = sample_times(rng.uniform(1.5, 5))
    motor = np.convolve(gate(times, rng.uniform(0.3, 1), rng.uniform(0.2, 0.8)), np.hanning(900))
    motor = motor[: len(times)] / motor.max()
    return harmonics(rng.uniform(120, 220) * (0.7 + 0.3 * motor), 20, rng.uniform(0.8, 2)) * motor


def skid(rng: Generator, _: Draw) -> Array:
    length = len(sample_times(rng.uniform(0.8, 3)))
    pitch = rng.uniform(700, 1400) * (1 + 0.08 * wander(rng, length, 4))
    tyres = [harmonics(pitch * (1 + 0.05 * wander(rng, length, 150)), 4, 1.2) for _ in range(3)]
    road = rng.uniform(0.3, 2) * band_pass(rng.normal(size=length), 100, 3000)
    return (np.sum(tyres, axis=0) + road) * np.hanning(length) ** 0.3


def sports_whistle(rng: Generator, _: Draw) -> Array:
    times = sample_times(rng.uniform(0.4, 2.5))
    trill = np.sin(2 * np.pi * rng.uniform(25, 55) * times + 2 * wander(rng, len(times), 20))
    tone = harmonics(rng.uniform(2300, 3600) * (1 + 0.04 * trill), 2, 4) * (1 + 0.5 * trill)
    return (tone + 0.05 * rng.normal(size=len(times))) * gate(times, rng.uniform(0.25, 1.5), 0.15)


def boing(rng: Generator, _: Draw) -> Array:
    times = sample_times(rng.uniform(0.4, 1.3))
    wobble = rng.uniform(0, 0.4) * np.sin(2 * np.pi * rng.uniform(8, 20) * times)
    hertz = rng.uniform(150, 900) * 2 ** (rng.uniform(-1.5, 1.5) * times / times[-1] + wobble)
    return harmonics(hertz, 10, rng.uniform(0.8, 3)) * np.exp(-2 * times / times[-1])


def traffic(rng: Generator, draw: Draw) -> Array:
    length = len(sample_times(9))
    cars = (draw("passing") if rng.random() < 0.5 else passing(rng, draw) for _ in range(4))
    return overlay([*cars], length, rng)


def overlay(sounds: list[Array], length: int, rng: Generator) -> Array:
    """Loop each sound from a random point, and add them at similar levels."""
    looped = [np.roll(np.resize(sound, length), rng.integers(length)) for sound in sounds]
    return np.sum([part / (part.std() + 1e-6) * rng.uniform(0.4, 1) for part in looped], axis=0)


# Keyed by the sound's name in the vocabulary.
SYNTHESISERS: dict[str, Callable[[Generator, Draw], Array]] = {
    maker.__name__: maker
    for maker in (
        *(beep, telephone_tone, keypad, telephone_ring, ding, whistling, hiss, hum, buzzer),
        *(whoosh, thump, microphone_wind, revving, passing, traffic, coin, bounce),
        *(ping_pong, dice, chimes, doorbell, zipper, tear, vibration, skid, sports_whistle, boing),
    )
}
