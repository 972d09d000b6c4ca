"""Drawing a head's training windows from examples."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from amr_core.core.recording import Recording
from amr_core.core.spans import Array, lengths
from amr_core.evidence.reading import Reading
from amr_core.heads.config import HeadConfig
from amr_core.heads.inputs import HeadInput, head_input
from amr_core.training.corpus import LabelledQuery
from amr_core.training.heads import augmentation
from amr_core.training.recipe import Stage
from amr_core.training.soundscapes.questions import pick

Window = tuple[Array, Array]  # audio [steps, width] and text [words, width]
REBALANCED_LENGTHS = (2, 5, 15, 45)  # seconds
_FILLERS = {"the", "and", "are", "then", "while", "with", "someone", "something", "sound", "sounds"}


def _stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"\w{3,}", text.lower()) if word not in _FILLERS}


class Sampler:
    def __init__(self, examples: Sequence[LabelledQuery], config: HeadConfig, stage: Stage) -> None:
        self.config, self.stage = config, stage
        self._same_recording = group_by_recording(examples)
        # An absent query is paired with a present one, unless its recording has none.
        self.examples = [
            example
            for group in self._same_recording.values()
            for example in group
            if len(example.windows) or not any(len(other.windows) for other in group)
        ]
        # A word that nearly every query has, such as "call" in a set of birds, tells nothing.
        counts = Counter(stem for example in self.examples for stem in _stems(example.query.text))
        self._empty = {stem for stem, count in counts.items() if count > 0.7 * len(self.examples)}

    def length_odds(self) -> Array:
        """Odds for each example that make every class of moment length equally common."""
        classes = np.digitize(
            [np.median(lengths(e.windows)) if len(e.windows) else 0 for e in self.examples],
            REBALANCED_LENGTHS,
        )
        return 1 / np.bincount(classes)[classes]

    def window(self, example: LabelledQuery, rng: Generator) -> tuple[Window, Array, slice]:
        """The input, its true spans in steps, and the stretch that it was cut from."""
        given, spans = self.input_of(example, rng), example.windows * self.config.rate
        size = self.config.window
        # Mostly a stretch that holds a moment, but anywhere within the window, seams included.
        around = spans[rng.integers(len(spans))] if len(spans) else (0, len(given.audio))
        aim = rng.uniform(*around) - rng.uniform(-0.1, 1.1) * size
        first = int(np.clip(aim, 0, max(0, len(given.audio) - size)))
        stretch = slice(first, min(first + size, len(given.audio)))
        whole = lengths(spans)
        spans = spans.clip(stretch.start, stretch.stop) - first
        spans = spans[(lengths(spans) >= np.minimum(whole / 2, 2)) & (whole > 0)]

        audio, mix = given.audio[stretch], self.stage.moment_mix
        if mix and rng.random() < mix.probability:
            if rng.random() < 0.5 and len(example.query.steps) == 1:  # shuffling breaks an order
                piece = mix.epsilon_cut * self.config.rate
                audio, spans = augmentation.foreground_mix(audio, spans, piece, rng)
            elif other := self.unrelated_example(example, rng):
                donor = self.input_of(other, rng).audio
                free = augmentation.coverage(other.windows * self.config.rate, len(donor)) == 0
                audio = augmentation.background_mix(audio, spans, donor[free], rng)
        if self.stage.frame_masking:
            audio = augmentation.mask_frames(audio, self.stage.frame_masking, rng)
        text = given.window(stretch)[1]
        return (replace(given, audio=audio).window(slice(None))[0], text), spans, stretch

    def negative(self, example: LabelledQuery, stretch: slice, rng: Generator) -> Window | None:
        """The same stretch under a query that is false of it, if one is known."""
        seconds = stretch.start / self.config.rate, stretch.stop / self.config.rate
        # Labels mark every occurrence, so a query with no window here is known to be false.
        false = [
            other
            for other in self._same_recording[example.recording]
            if not ((other.windows[:, 1] > seconds[0]) & (other.windows[:, 0] < seconds[1])).any()
        ]
        if false:
            return self.input_of(pick(false, rng), rng).window(stretch)
        if self.config.inputs != "portable" and (other := self.unrelated_example(example, rng)):
            return head_input(replace(example.reading, text=other.text), self.config).window(
                stretch
            )
        return None

    def unrelated_example(self, example: LabelledQuery, rng: Generator) -> LabelledQuery | None:
        """An example from elsewhere whose query is least like any true of this recording."""
        true = [other for other in self._same_recording[example.recording] if len(other.windows)]
        if not true:
            return None
        words = _stems(" ".join(other.query.text for other in true)) - self._empty
        vectors = np.concatenate([other.text.vectors.numpy() for other in true])
        drawn = (self.examples[i] for i in rng.integers(len(self.examples), size=8))
        unrelated = [
            other
            for other in drawn
            if other.recording is not example.recording and not words & _stems(other.query.text)
        ]
        return min(
            unrelated, key=lambda o: (o.text.vectors.numpy() @ vectors.T).max(), default=None
        )

    def input_of(self, example: LabelledQuery, rng: Generator) -> HeadInput:
        same_recording = self._same_recording[example.recording]
        return head_input(
            augmented(example, same_recording, self.stage.curve_changes, rng), self.config
        )


def group_by_recording(examples: Sequence[LabelledQuery]) -> dict[Recording, list[LabelledQuery]]:
    groups: dict[Recording, list[LabelledQuery]] = {}
    for example in examples:
        groups.setdefault(example.recording, []).append(example)
    return groups


def augmented(
    example: LabelledQuery, same_recording: Sequence[LabelledQuery], strength: float, rng: Generator
) -> Reading:
    """The example as some other encoder might have scored it."""
    reading = example.reading
    if not strength:
        return reading
    stray = pick(same_recording, rng).logits[0]
    evidence = augmentation.as_another_encoder(
        reading.evidence, example.recording, stray, strength, rng
    )
    return replace(reading, evidence=evidence)
