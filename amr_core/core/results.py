"""What a search returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from amr_core.core.errors import AmrError
from amr_core.core.recording import Recording
from amr_core.core.spans import Array

if TYPE_CHECKING:
    from amr_core.evidence.reading import Reading

# A head's own spans, cuts from a head's saliency, or cuts from the encoder's relevance curve.
MemberKind = Literal["spans", "saliency", "curve"]


@dataclass(frozen=True, eq=False)
class Member:
    """One voter of the ensemble, and what it proposed."""

    name: str
    family: str
    weight: float
    spans: Array  # [n, 3]: start, end, score in 0 to 1; best first
    curve: Array | None = None  # [steps] at GRID_RATE, 0 to 1: the curve behind the spans
    kind: MemberKind = "curve"


@dataclass(frozen=True)
class Vote:
    """The span with which a member supports a moment."""

    member: str
    start: float
    end: float
    score: float


@dataclass(frozen=True)
class Moment:
    """A stretch of a file, in seconds, with the probability that it matches the query."""

    file: str
    start: float
    end: float
    score: float
    votes: tuple[Vote, ...] = ()
    sounds_like: str = ""  # the likeliest sound of a vocabulary, once a `Describer` has named it
    verdict: str = ""  # "accepted" or "added", once it has been reviewed in the page

    def shifted(self, seconds: float) -> "Moment":
        votes = tuple(replace(v, start=v.start + seconds, end=v.end + seconds) for v in self.votes)
        start, end = round(self.start + seconds, 3), round(self.end + seconds, 3)
        return replace(self, start=start, end=end, votes=votes)


@dataclass(frozen=True, eq=False)
class Result:
    """The answer to one query on one recording."""

    query: str
    encoder: str
    recording: Recording
    candidates: tuple[Moment, ...]  # matches and then guesses, best first; none overlap
    threshold: float
    members: tuple[Member, ...]
    relevance: Array  # [steps] at GRID_RATE, 0 to 1: the encoder's own score for the query
    wordings: tuple[str, ...] = ()  # other wordings pooled with the query
    # What `recombine` rescores from. None where a rule gave the answer, as for "silence".
    reading: "Reading | None" = field(default=None, repr=False)
    interpretation: str = ""  # how the query was read
    notices: tuple[str, ...] = ()  # sentences on why the query may not be understood
    fusion: str = ""  # such as "wbf at IoU 0.7"; empty where a rule gave the answer

    @property
    def moments(self) -> tuple[Moment, ...]:
        """The candidates that reach the threshold, best first. Empty when nothing matches."""
        return tuple(moment for moment in self.candidates if moment.score >= self.threshold)


def spans_of(moments: Iterable[Moment]) -> Array:
    """[n, 3]: start, end and score."""
    return np.array([(m.start, m.end, m.score) for m in moments], float).reshape(-1, 3)


def by_score(moments: Iterable[Moment]) -> list[Moment]:
    """Best first; equal ones keep their order."""
    return sorted(moments, key=lambda moment: -moment.score)


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise AmrError(f"The threshold must lie between 0 and 1, not {threshold:g}.")
