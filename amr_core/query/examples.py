"""Queries by example: stretches of audio that the sound is like, and others that it is not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from amr_core.core import limits
from amr_core.core.errors import AmrError
from amr_core.core.recording import Recording
from amr_core.query.grammar import Query, clean, parse

CONTEXT = 2.5  # seconds kept on either side of an example; they show its background
_OVERRUN = 2.0  # seconds by which a selection may pass the end of its file

Frequencies = tuple[float, float]  # low and high, in Hz


@dataclass(frozen=True, eq=False)
class Example:
    """A stretch of a file. Times are the file's. Make one with `Example.of`."""

    excerpt: Recording  # the stretch and its context
    offset: float  # where the excerpt starts
    start: float
    end: float
    frequencies: Frequencies | None = None
    audio: bytes = field(default=b"", repr=False)  # the excerpt as Opus, if from a taught sound

    @classmethod
    def of(
        cls,
        recording: Recording,
        start: float = 0,
        end: float | None = None,
        frequencies: Frequencies | None = None,
    ) -> "Example":
        """By default all of the recording, at all frequencies."""
        if not isinstance(recording, Recording):
            raise TypeError("Example.of takes what encode returns: Example.of(encode(path), 1, 2).")
        name, duration = recording.path.name, recording.duration
        end = duration if end is None else end
        check_example(start, end, frequencies)
        if start >= duration or end > duration + _OVERRUN:
            raise AmrError(
                f"{name} lasts {duration:.1f} s, so it has no example from {start:g} to {end:g} s."
            )
        offset = max(0, math.floor((start - CONTEXT) * recording.frame_rate)) / recording.frame_rate
        excerpt = recording.excerpt(offset, end + CONTEXT)
        return cls(excerpt, offset, float(start), float(min(end, duration)), frequencies)

    def __str__(self) -> str:
        is_whole = self.start == 0 and self.end >= self.excerpt.duration
        times = "" if is_whole else f"@{round(self.start, 2):.10g}-{round(self.end, 2):.10g}"
        return self.excerpt.path.name + times


def check_example(start: float, end: float, frequencies: Frequencies | None) -> None:
    if not 0 <= start < end:
        raise AmrError(f"An example cannot last from {start:g} to {end:g} s.")
    if end - start > limits.EXAMPLE_SECONDS:
        raise AmrError(
            f"An example lasts at most {limits.EXAMPLE_SECONDS} s, not {end - start:.0f}; "
            "choose a stretch that holds only the sound."
        )
    if frequencies and not 0 <= frequencies[0] < frequencies[1]:
        raise AmrError(
            "An example's frequencies cannot run from {:g} to {:g} Hz.".format(*frequencies)
        )


@dataclass(frozen=True, eq=False)
class ExampleQuery:
    """One sound, given by examples and perhaps by words too. It goes wherever a query's text does.

    like    examples of the sound
    unlike  examples of other sounds that might be taken for it
    words   a description of the same sound
    name    what results call it; by default its words or its first example
    """

    like: Sequence[Example] = ()
    unlike: Sequence[Example] = ()
    words: str = ""
    name: str = ""

    def __post_init__(self) -> None:
        for side in ("like", "unlike"):
            object.__setattr__(self, side, tuple(getattr(self, side)))
        if not all(isinstance(example, Example) for example in self.examples):
            raise TypeError("like and unlike take lists of what Example.of returns.")
        if len(self.examples) > limits.EXAMPLES:
            raise AmrError(f"Give at most {limits.EXAMPLES} examples, not {len(self.examples)}.")
        if not (self.like or self.words):
            raise AmrError("Give an example of the sound or words for it, not only what it is not.")
        words = parse(self.words).text if self.words else ""
        more = f" and {len(self.like) - 1} more" if len(self.like) > 1 else ""
        object.__setattr__(self, "words", words)
        object.__setattr__(self, "name", clean(self.name or words or f"like {self.like[0]}{more}"))

    @property
    def examples(self) -> tuple[Example, ...]:
        return (*self.like, *self.unlike)

    @property
    def parsed(self) -> Query:
        """For the heads it is one sound, whatever the grammar of its words."""
        return Query(self.name, (("the examples",),))

    @property
    def interpretation(self) -> str:
        parts = [str(parse(self.words))] if self.words else []
        for side, examples in (("like", self.like), ("unlike", self.unlike)):
            if examples:
                parts.append(f"{side} {len(examples)} example{'s' * (len(examples) > 1)}")
        return ", ".join(parts)


AnyQuery = str | ExampleQuery
