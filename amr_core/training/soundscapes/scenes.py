"""Labelled recordings made from clips, written out like a user's."""

import json
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator
from tqdm import trange

from amr_core.encoders.builtin.backbones import SAMPLE_RATE
from amr_core.runtime.files import replacing, write_text
from amr_core.training.soundscapes.bank import Clip, ClipBank
from amr_core.training.soundscapes.mixing import Mix, cluttered, perform
from amr_core.training.soundscapes.questions import (
    Question,
    absent,
    caption,
    compounds,
    pick,
    singles,
)

Scene = tuple[Mix, list[Question]]


def moments(bank: ClipBank, rng: Generator) -> Scene:
    """As in Clotho-Moment: a minute of background, with clips well above it that never overlap."""
    mix, time, captioned = Mix.silent(60), rng.exponential(6), []
    mix.add_background(bank, rng.uniform(-25, -15), rng)
    while True:
        clip = bank.draw(rng)
        sound = perform(clip, rng, 30)
        if time + len(sound) / SAMPLE_RATE > mix.duration:
            break
        event = mix.add(clip, sound, time, rng.uniform(-5, 5))
        if event and clip.captions:
            captioned.append((pick(clip.captions, rng), np.array([[event.start, event.end]])))
        time += len(sound) / SAMPLE_RATE + 0.5 + rng.exponential(6)
    uncaptioned = Mix(mix.samples, [event for event in mix.events if not event.clip.captions])
    return mix.recorded(rng), [*captioned, *singles(uncaptioned, rng), *absent(mix, bank, 2, rng)]


def chains(bank: ClipBank, rng: Generator) -> Scene:
    """30 to 150 s of unrelated shots, cut together, each asked for by a caption."""
    mix, questions, length = Mix.silent(0), [], 30 * 5 ** rng.random()
    while mix.duration < length:
        shot, text = _shot(bank, rng)
        shot.samples *= 0.05 * 10 ** rng.normal(0, 0.2) / max(shot.samples.std(), 1e-6)
        if rng.random() < 0.5:  # some editors fade
            ramp = np.arange(len(shot.samples), dtype=np.float32)
            shot.samples *= np.minimum(1, np.minimum(ramp, ramp[::-1]) / rng.uniform(50, 2000))
        questions.append((text, mix.duration + np.array([[0, shot.duration]])))
        mix = mix.then(shot)
    return mix, [*questions, *absent(mix, bank, 2, rng)]


def scenes(bank: ClipBank, rng: Generator) -> Scene:
    """Shaped like CASTELLA: sounds recur and overlap, many are brief, and a few go on and on."""
    mix = Mix.silent(45 * 3 ** rng.random())
    mix.add_background(bank, rng.uniform(-30, -8), rng)
    cast = [bank.draw(rng) for _ in range(rng.integers(4, 11))]

    def play(start: float) -> float:
        clip, kind = pick(cast, rng), rng.random()
        if clip.sounds and rng.random() < 0.7:
            clip = pick(bank.by_sound[clip.sounds], rng)
        lasting = kind < 0.1 and len(clip.samples) > 2 * SAMPLE_RATE
        seconds = (
            6 * 10 ** rng.random() if lasting else rng.uniform(*[(2, 10), (0.5, 2)][kind > 0.8])
        )
        sound = perform(clip, rng, seconds, fill=lasting)
        mix.add(clip, sound, start, rng.uniform(-10, 0) - 3 * lasting)
        return min(len(sound) / SAMPLE_RATE, rng.uniform(10, 30))

    gap = rng.uniform(1.5, 7)
    time = rng.exponential(gap) - 1
    while time < mix.duration - 1:
        length, kind = play(time), rng.random()
        if kind < 0.3:  # another sound joins it, or else follows closely
            delay = rng.uniform(0, 0.6) * length
            length = max(length, delay + play(time + delay))
        elif kind < 0.45:
            length += rng.uniform(0, 2)
            length += play(time + length)
        time += length + 0.5 + rng.exponential(gap)
    return mix.recorded(rng), [*singles(mix, rng), *compounds(mix, rng), *absent(mix, bank, 5, rng)]


def closeups(bank: ClipBank, rng: Generator) -> Scene:
    """A short, busy clip in which every burst of sound is marked."""
    seconds = pick([10, 10, rng.uniform(3, 16)], rng)
    mix = cluttered(bank, seconds, int(rng.integers(2, 6)), rng)
    return mix, [*singles(mix, rng, bursts=True), *absent(mix, bank, 2, rng)]


def libraries(bank: ClipBank, rng: Generator) -> Scene:
    """As on a sound-effects reel: many brief sounds, one at a time, and many absent ones."""
    mix, time = Mix.silent(rng.uniform(35, 70)), rng.uniform(0, 3)
    mix.add_background(bank, rng.uniform(-30, -12), rng)
    while time < mix.duration - 1:
        clip = bank.draw(rng)
        sound = perform(clip, rng, rng.uniform(1, 4))
        mix.add(clip, sound, time, rng.uniform(-6, 0))
        time += len(sound) / SAMPLE_RATE + 0.4 + rng.exponential(2)
    return mix.recorded(rng), [*singles(mix, rng), *absent(mix, bank, 10, rng)]


def lasting(bank: ClipBank, rng: Generator) -> Scene:
    """Talk, songs, beds of music and bouts, from ten seconds long to the whole recording."""
    mix = Mix.silent(30 * 6 ** rng.random())
    mix.add_background(bank, rng.uniform(-35, -12), rng)

    def stretches(fills: float) -> Iterator[tuple[float, float]]:
        """With the odds `fills`, the whole recording."""
        if rng.random() < fills:
            yield 0, mix.duration
            return
        time = max(0, rng.uniform(-0.1, 0.3) * mix.duration)
        while time < mix.duration - 3:
            end = min(time + 6 * 12 ** rng.random(), mix.duration)
            yield time, end
            time = end + 2.5 * 12 ** rng.random()

    def lay(clip: Clip, decibels: float, fills: float) -> None:
        for start, end in stretches(fills):
            mix.add(clip, perform(clip, rng, end - start, fill=True), start, decibels)

    def run(sound: str, decibels: float, fills: float) -> None:
        for start, end in stretches(fills):
            mix.add_run((bank.draw_sound(sound, rng) for _ in count()), start, end, decibels, rng)

    kind = rng.random()
    if kind < 0.22:
        lay(bank.draw_sound("music", rng), rng.uniform(-6, 6), 0.85)
        run("singing", 0, 0.1)
    elif kind < 0.45:
        lay(bank.draw_sound("music", rng), rng.uniform(-24, -6), 0.15)
        run("speech", 0, 0.5)
    elif kind < 0.55:
        run("speech", 0, 0.3)
    else:
        for clip in (bank.draw(rng) for _ in range(rng.integers(1, 4))):
            if clip.sounds and (len(clip.samples) < 3 * SAMPLE_RATE or rng.random() < 0.4):
                run(min(clip.sounds), rng.uniform(-8, 0), 0.15)
            elif len(clip.samples) > SAMPLE_RATE:
                lay(clip, rng.uniform(-14, 0), 0.3)
    for start in rng.uniform(
        0, mix.duration, rng.poisson(mix.duration / (15 if kind > 0.45 else 60))
    ):
        clip = bank.draw(rng)
        mix.add(clip, perform(clip, rng, rng.uniform(1, 6)), start, rng.uniform(-8, 4))
    return mix.recorded(rng), [*singles(mix, rng), *compounds(mix, rng), *absent(mix, bank, 3, rng)]


def _shot(bank: ClipBank, rng: Generator) -> tuple[Mix, str]:
    lead = bank.draw(rng)
    if lead.captions:
        shot = Mix.silent(len(lead.samples) / SAMPLE_RATE)
        shot.add(lead, lead.samples.astype(np.float32), 0, 0)
        return shot, pick(lead.captions, rng)
    shot = Mix.silent(rng.triangular(3, 8, 16))
    shot.add_background(bank, rng.uniform(-30, -8), rng)
    place = shot.events[:]  # audible, but seldom described
    others: list[Clip] = [bank.draw(rng) for _ in range(rng.choice(3, p=[0.3, 0.45, 0.25]))]
    for clip in (lead, *others):
        if len(clip.samples) > 2 * SAMPLE_RATE and rng.random() < (0.6 if clip is lead else 0.25):
            shot.add(clip, perform(clip, rng, shot.duration, fill=True), 0, rng.uniform(-8, 0))
            continue
        time = rng.uniform(0, 0.25 if clip is lead else 0.75) * shot.duration
        while time < shot.duration - 0.3:
            sound = perform(clip, rng, rng.uniform(1.5, 8))
            shot.add(clip, sound, time, rng.uniform(-8, 0))
            time += len(sound) / SAMPLE_RATE + rng.exponential(
                1 if clip is lead and not others else 5
            )
    described = reversed(shot.events[len(place) :])
    once = Mix(shot.samples, list({event.clip: event for event in described}.values()))
    return shot.recorded(rng), caption(once, bank, rng) if once.events else "a noise"


KINDS: dict[str, Callable[[ClipBank, Generator], Scene]] = {
    kind.__name__: kind for kind in (moments, chains, scenes, closeups, libraries, lasting)
}


def write_soundscapes(bank: ClipBank, kind: str, recordings: int, seed: int, folder: Path) -> None:
    """`audio/`, then `labels.jsonl`, whose presence says that the set is whole."""
    rows = []
    for number in trange(recordings, desc=f"Mixing {kind}", disable=None):
        mix, questions = KINDS[kind](bank, np.random.default_rng([seed, number]))
        vid = f"{kind}{seed}-{number:05}"
        with replacing(folder / "audio" / f"{vid}.flac") as scratch:
            samples = mix.samples / max(1, np.abs(mix.samples).max())
            soundfile.write(scratch, samples, SAMPLE_RATE, format="FLAC", compression_level=0)
        for index, (query, found) in enumerate(questions):
            row = {"qid": f"{vid}-{index}", "query": query, "vid": vid, "duration": mix.duration}
            rows.append(json.dumps(row | {"relevant_windows": found.round(2).tolist()}) + "\n")
    write_text(folder / "labels.jsonl", "".join(rows))
