"""Moments and members against a label file. Hits are those of `amr evaluate`'s precision."""

import logging
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from amr_core.core.errors import AmrError
from amr_core.core.results import Member
from amr_core.core.spans import Array, best_iou, overlapping
from amr_core.evaluation.detection import is_right
from amr_core.formats.labels import empty_tracks, read_labels
from amr_core.ui.work import TrueLabel, Truth

_MOST_NOTICES = 5


def read_truth(path: Path, recordings: Sequence[str], name: str = "") -> Truth:
    """The labels of the recordings with these names.

    Given one recording and labels for one, they go together whatever their names, with a notice.
    """
    name = name or path.name
    with _label_warnings() as warnings:
        rows = [(r.query, r.vid, r.windows.tolist()) for r in read_labels(path) if r.query]
    notices = [warning.replace(str(path), name) for warning in warnings[:_MOST_NOTICES]]
    if len(warnings) > _MOST_NOTICES:
        notices.append(f"{name} has {len(warnings) - _MOST_NOTICES} more such faults.")
    rows += [("", vid, []) for vid in empty_tracks(path)]
    files: dict[str, list[str]] = {}
    for file in recordings:
        for vid in {Path(file).stem, Path(file).name}:
            files.setdefault(vid, []).append(file)
    if len(recordings) == len(vids := {vid for _, vid, _ in rows}) == 1 and not vids & {*files}:
        files = {(vid := vids.pop()): list(recordings)}
        notices.insert(0, f"These labels are named for {vid}, but are shown on {recordings[0]}.")
    labels = []
    for text, vid, windows in rows:
        if len(named := files.get(vid, [])) > 1:
            raise AmrError(f"{name} labels {vid}, which may be {named[0]} or {named[1]}.")
        labels += [TrueLabel(text=text, file=file, windows=windows) for file in named]
    if not labels:
        about = recordings[0] if len(recordings) == 1 else "these recordings"
        raise AmrError(f"{name} holds no labels for {about}.")
    return Truth(name=name, labels=labels, notices=notices)


@contextmanager
def _label_warnings() -> Iterator[list[str]]:
    """Divert this thread's from the log: they are for the visitor, not for the host."""
    warnings: list[str] = []
    logger, thread = logging.getLogger(read_labels.__module__), threading.get_ident()

    def is_logged(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            warnings.append(record.getMessage())
        return record.thread != thread

    logger.addFilter(is_logged)
    try:
        yield warnings
    finally:
        logger.removeFilter(is_logged)


def label_for(truth: Truth, query: str) -> str:
    """The label with the query's words, or else the only one whose words it holds; or none."""
    asked = _words(query.split("|")[0])
    labels = {label.text: _words(label.text) for label in truth.labels}
    equal = [text for text, words in labels.items() if words == asked]
    within = [text for text, words in labels.items() if words and words <= asked]
    return equal[0] if equal else within[0] if len(within) == 1 else ""


def true_windows(truth: Truth, label: str) -> dict[str, Array]:
    """[n, 2] for each file that was labelled at all."""
    windows: dict[str, list[tuple[float, float]]] = {each.file: [] for each in truth.labels}
    for each in truth.labels:
        windows[each.file] += each.windows if each.text == label else []
    return {file: np.array(each, float).reshape(-1, 2) for file, each in windows.items()}


def found_at(windows: Array, spans: Array) -> list[float | None]:
    """For each window, the highest threshold at which the scored spans [n, 3] find it."""
    thresholds: list[float | None] = [None] * len(windows)
    rows, columns, _ = overlapping(windows, spans)
    taken: dict[int, list[int]] = {}
    for at in np.argsort(-spans[columns, 2], kind="stable"):
        row, column = int(rows[at]), int(columns[at])
        taken.setdefault(row, []).append(column)
        if thresholds[row] is None and is_right(windows[[row]], spans[taken[row]])[0]:
            thresholds[row] = float(spans[column, 2])
    return thresholds


def member_ious(members: Sequence[Member], windows: Array) -> dict[str, float]:
    """The windows' mean IoU with a member's best spans, of which it may use one for each window."""
    return {
        member.name: float(best_iou(windows, member.spans[: len(windows)]).mean())
        for member in members
        if len(windows)
    }


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))
