"""Queries by example on a collection of soundscapes, as users would put them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from numpy.random import Generator

from amr_core.core.curves import resample
from amr_core.core.recording import Recording
from amr_core.core.spans import Array
from amr_core.evidence.foreground import Embedding, Foreground
from amr_core.evidence.likeness import Profile, Template
from amr_core.query.examples import Example, ExampleQuery
from amr_core.training.matcher.soundscapes import Take

Collection = list[tuple[Recording, list[Take]]]

_COUNTS = (1, 1, 1, 1, 2, 3, 5, 5, 10)  # of examples


@dataclass(frozen=True, eq=False)
class Task:
    """A query, and its true windows [n, 2] in a few recordings."""

    query: ExampleQuery
    answers: list[tuple[Recording, Array]]


@dataclass(frozen=True, eq=False)
class Comparison:
    """One query on one recording."""

    query: ExampleQuery
    template: Template
    recording: Recording
    around: Foreground
    windows: Array


def comparisons(
    collections: Sequence[Collection], count: int, embedding: Embedding, seed: int
) -> Iterator[Comparison]:
    """About `count` queries on each collection; a third are put as under another encoder."""
    rng, plain = np.random.default_rng(seed), Embedding(embedding.timbre)
    for collection in collections:
        yield from _compared(tasks(collection, count - count // 3, rng), embedding)
        yield from _compared(tasks(as_other_encoder(collection, rng), count // 3, rng), plain)


def _compared(some_tasks: Iterator[Task], embedding: Embedding) -> Iterator[Comparison]:
    foreground = cache(partial(Foreground.of, embedding=embedding))
    profile = cache(partial(Profile.of, embedding=embedding))
    for task in some_tasks:
        template = Template([*map(profile, task.query.like)], [*map(profile, task.query.unlike)])
        for recording, windows in task.answers:
            yield Comparison(task.query, template, recording, foreground(recording), windows)


def tasks(collection: Collection, count: int, rng: Generator) -> Iterator[Task]:
    takes = [(number, take) for number, (_, each) in enumerate(collection) for take in each]

    @cache
    def example(number: int, take: Take, style: str) -> Example:
        recording = collection[number][0]
        start = max(0, take.start - abs(rng.normal(0, 0.15)))
        end = min(recording.duration, take.end + abs(rng.normal(0, 0.15)))
        if style == "clip":  # a file of its own, without context
            first = int(start * recording.frame_rate) / recording.frame_rate
            return Example.of(recording.excerpt(first, end))
        return Example.of(recording, start, end, take.frequencies if style == "box" else None)

    for _ in range(count):
        number, take = takes[rng.integers(len(takes))]
        targets = [number, *rng.permutation(len(collection))[:2].tolist()]
        sources = {(t.kind, t.source) for n, t in takes if n in targets and t.source}
        offered = [
            (n, t)
            for n, t in (takes[row] for row in rng.permutation(len(takes)))
            if n not in targets and (t.kind, t.source) not in sources and t.end - t.start > 0.08
        ]
        style = rng.choice(["stretch", "box", "clip"], p=[0.6, 0.25, 0.15])
        right = [pair for pair in offered if pair[1].kind == take.kind][: rng.choice(_COUNTS)]
        wrong = [pair for pair in offered if pair[1].kind != take.kind]
        # Users mark as wrong what turns up in the recordings that they search.
        met = {t.kind for n, t in takes if n in targets}
        wrong = [pair for pair in wrong if pair[1].kind in met][
            : rng.choice([0, 0, 0, 0, 2, 5, 12])
        ]
        if right:
            like = [example(*pair, style) for pair in right]
            unlike = [example(*pair, "stretch") for pair in wrong]
            # Users often search the recording that holds an example.
            targets += [right[0][0]] * (rng.random() < 0.1)
            answers = [
                (collection[n][0], _windows(collection[n][1], take.kind)) for n in {*targets}
            ]
            yield Task(ExampleQuery(like, unlike, name="task"), answers)


def _windows(takes: list[Take], kind: int) -> Array:
    return np.array([(t.start, t.end) for t in takes if t.kind == kind]).reshape(-1, 2)


def as_other_encoder(collection: Collection, rng: Generator) -> Collection:
    """Frames as another encoder might give them: skewed, off centre, poorer, or slower."""
    width = collection[0][0].frames.shape[1]
    scales = np.exp(rng.normal(0, rng.uniform(0, 0.8), width))
    if rng.random() < 0.25:  # in so few dimensions, other sounds often look the same
        scales[rng.permutation(width)[4:]] = 0
    scales /= np.sqrt(np.square(scales).mean())
    offset = rng.normal(0, rng.uniform(0, 1.1) / np.sqrt(width), width)
    mean = np.mean([recording.frames.mean(0, dtype=np.float32) for recording, _ in collection], 0)
    offset *= scales > 0
    offset -= rng.uniform(0, 0.5) * mean * scales
    rate = rng.choice([3.2, 3.2, collection[0][0].frame_rate])

    def changed(recording: Recording) -> Recording:
        count = int(np.ceil(recording.duration * rate - 1e-6))
        frames = resample(recording.frames.T, recording.frame_rate, count, rate).T
        frames = np.ascontiguousarray(frames * scales + offset, np.float16)
        return replace(recording, frame_rate=rate, frames=frames)

    return [(changed(recording), takes) for recording, takes in collection]
