"""What a visitor's verdicts do to a search's results."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from amr_core.archive.review import Review
from amr_core.core.errors import AmrError
from amr_core.core.results import Moment, by_score, spans_of
from amr_core.core.spans import overlapping
from amr_core.evaluation.detection import is_right
from amr_core.formats.survey import FileResult, Survey
from amr_core.ui.work import Mark, Query

Key = tuple[str, float, float]


def key_of(moment: Moment | Mark) -> Key:
    return moment.file, moment.start, moment.end


def as_moment(mark: Mark) -> Moment:
    """A verdict leaves no doubt, so it has the score 1."""
    return Moment(*key_of(mark), 1.0, verdict=verdict_of(mark))


def marks_by_file(marks: Iterable[Mark]) -> dict[str, list[Mark]]:
    grouped: dict[str, list[Mark]] = {}
    for mark in marks:
        grouped.setdefault(mark.file, []).append(mark)
    return grouped


def marked_candidates(survey: Survey, marks: Sequence[Mark]) -> dict[Key, Mark]:
    """The candidates that a mark stands for. Other settings may have moved their edges a little."""
    marked, grouped = {}, marks_by_file(marks)
    for result in survey:
        here = grouped.get(result.info.name, [])
        # Those as found come last, and so win where both fit.
        places = [*((m, m) for m in here), *((m.found, m) for m in here if m.found)]
        windows = np.array([(place.start, place.end) for place, _ in places]).reshape(-1, 2)
        spans = spans_of(result.candidates if here else ())
        rows, columns, _ = overlapping(spans, windows)
        for column, row in sorted(zip(columns.tolist(), rows.tolist(), strict=True)):
            if is_right(spans[[row]], windows[[column]])[0]:
                marked[key_of(result.candidates[row])] = places[column][1]
    return marked


class Reranker:
    """One search's `Review`, which visitors with different verdicts may share."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self._lock = survey, threading.Lock()
        self._review = Review(survey[0].query, survey)

    def reranked(self, marked: dict[Key, Mark]) -> Survey:
        """A relabelled moment may be a kind of the sound or another one, so it teaches nothing."""
        wanted = {key: m.verdict == "accepted" for key, m in marked.items() if not m.label}
        with self._lock:
            given = {key_of(moment): right for moment, right in self._review.verdicts.items()}
            for key in given.keys() | wanted.keys():
                if given.get(key) != wanted.get(key):
                    with suppress(AmrError):  # it is not among the best, which a Review holds
                        self._review.mark(Moment(*key, 0), wanted.get(key))
            rescored = {key_of(moment): moment for moment in self._review.remaining}

        def rerank(result: FileResult) -> FileResult:
            moments = (rescored.get(key_of(moment), moment) for moment in result.candidates)
            return replace(result, candidates=tuple(by_score(moments)))

        return self._survey.map(rerank)


def with_marks(survey: Survey, query: Query) -> Survey:
    """Rejected moments go. Accepted ones get the visitor's edges and label, and the score 1."""
    marked, grouped = marked_candidates(survey, query.marks), marks_by_file(query.marks)
    votes = {
        marked[key_of(moment)].id: moment.votes
        for result in survey
        for moment in result.candidates
        if key_of(moment) in marked
    }
    labels = dict.fromkeys(m.label for m in query.marks if m.verdict == "accepted" and m.label)

    def under(label: str, result: FileResult) -> FileResult:
        moments = [
            replace(as_moment(m), votes=votes.get(m.id, ()))
            for m in grouped.get(result.info.name, [])
            if m.verdict == "accepted" and m.label == label
        ]
        moments += [] if label else [m for m in result.candidates if key_of(m) not in marked]
        return replace(result, query=label or result.query, candidates=tuple(by_score(moments)))

    return Survey((under(label, r) for label in ("", *labels) for r in survey), survey.skipped)


def combined(surveys: Sequence[Survey]) -> Survey:
    """One result for each name and file, since a label may also be another query's name."""
    results: dict[tuple[str, str], FileResult] = {}
    for result in (result for survey in surveys for result in survey):
        if other := results.get(key := (result.query, result.info.name)):
            # A relabelled moment has the score 1, so the threshold to keep is the other query's.
            is_label = all(moment.verdict for moment in result.candidates)
            moments = tuple(by_score([*other.candidates, *result.candidates]))
            result = replace(other if is_label else result, candidates=moments)
        results[key] = result
    return Survey(results.values(), surveys[0].skipped)


def verdict_of(mark: Mark) -> str:
    return "added" if mark.verdict == "accepted" and not mark.found else mark.verdict
