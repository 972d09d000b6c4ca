"""What a search returns."""

from dataclasses import dataclass

from amr_core.recording import Recording
from amr_core.spans import Array


@dataclass(frozen=True, eq=False)
class Member:
    """One voice of the ensemble, and what it proposed."""

    name: str
    family: str
    weight: float
    spans: Array  # [n, 3]: start, end, score in 0 to 1; best first
    curve: Array | None = None  # [steps] at GRID_RATE, 0 to 1: the curve behind the spans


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


@dataclass(frozen=True, eq=False)
class Result:
    """The answer to one query on one recording."""

    query: str
    encoder: str
    recording: Recording
    candidates: tuple[Moment, ...]  # every distinct moment, however unlikely; best first
    threshold: float
    members: tuple[Member, ...]
    relevance: Array  # [steps] at GRID_RATE, 0 to 1: the encoder's own score for the query
    wordings: tuple[str, ...] = ()  # other wordings pooled with the query

    @property
    def moments(self) -> tuple[Moment, ...]:
        """The candidates that reach the threshold, best first. Empty when nothing matches."""
        return tuple(moment for moment in self.candidates if moment.score >= self.threshold)
