"""Prediction files: JSON Lines as DCASE 2026 task 6 has them."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from amr_core.core.errors import AmrError
from amr_core.core.results import Result, spans_of
from amr_core.core.spans import Array
from amr_core.formats import fields
from amr_core.formats.rows import Place, read_rows
from amr_core.runtime.files import check_output, write_text

log = logging.getLogger(__name__)

WINDOWS = "pred_relevant_windows"
_LONGEST_LINE = 2**24  # bytes


@dataclass(frozen=True, eq=False)
class Prediction:
    """A system's answer to one query."""

    qid: str | int
    query: str
    vid: str
    spans: Array  # [n, 3]: start, end, score; best first
    duration: float | None = None  # the recording's


def read_predictions(path: Path) -> list[Prediction]:
    """Windows without scores, as in a submission, get 1, 1/2, 1/3 and so on."""
    predictions = []
    seen: dict[str, Place] = {}
    for line, row in read_rows(path):
        place = Place(path, line)
        qid = fields.new_qid(fields.required(row, ["qid"], place), place, seen)
        spans = fields.windows(fields.required(row, [WINDOWS], place), [3, 2], place)
        if spans.shape[1] == 2:
            spans = np.column_stack([spans, 1 / np.arange(1, len(spans) + 1)])
        query, vid = (str(row.get(name) or "") for name in ("query", "vid"))
        duration = fields.number(row["duration"], place) if row.get("duration") else None
        predictions.append(Prediction(qid, query, vid, spans, duration))
    if not predictions:
        raise AmrError(f"{path} holds no predictions.")
    return predictions


def read_answers(path: Path, qids: Sequence[fields.Qid]) -> list[Prediction]:
    """The prediction for each of `qids`, in that order."""
    found = {str(prediction.qid): prediction for prediction in read_predictions(path)}
    if missing := [qid for qid in qids if str(qid) not in found]:
        raise AmrError(
            f"{path} has no prediction for {len(missing)} of the {len(qids)} queries, "
            f"such as {missing[0]!r}."
        )
    if len(found) > len(qids):
        log.warning("%s: predictions for other queries, ignored: %d.", path, len(found) - len(qids))
    return [found[str(qid)] for qid in qids]


def read_spans(path: Path, qids: Sequence[fields.Qid]) -> list[Array]:
    return [prediction.spans for prediction in read_answers(path, qids)]


def check_predictions_output(path: Path, inputs: Iterable[Path]) -> None:
    """Predictions replace only predictions."""
    check_output(path, inputs, _holds_predictions)


def _holds_predictions(path: Path) -> bool:
    with path.open("rb") as file:
        line = file.readline(_LONGEST_LINE)
    # Some systems write their predictions into a copy of the labels.
    return f'"{WINDOWS}"'.encode() in line and b'"relevant_windows"' not in line


def write_predictions(path: Path, predictions: Iterable[Prediction], scores: bool = True) -> None:
    """Write whole or not at all. Without `scores`, the file is a challenge submission."""
    lines = []
    for each in predictions:
        windows = [
            [round(start, 3), round(end, 3), *([float(f"{score:.6g}")] if scores else [])]
            for start, end, score in each.spans.tolist()
        ]
        row: dict[str, object] = {
            "qid": each.qid,
            "query": each.query,
            "vid": each.vid,
            WINDOWS: windows,
        }
        if scores and each.duration:
            row["duration"] = round(each.duration, 3)
        lines.append(json.dumps(row) + "\n")
    write_text(path, "".join(lines))


def ranked_spans(result: Result) -> Array:
    """[n, 3], best first and never empty: scorers need a guess even where nothing matches."""
    if not result.candidates:
        return np.array([[0, result.recording.duration, 0]], float)
    return spans_of(result.candidates)


def member_files(folder: Path) -> dict[str, Path]:
    """Each member's predictions in a folder, by its name."""
    if not (paths := sorted(folder.glob("[!.]*.jsonl"))):
        raise AmrError(f"{folder} is not a folder with a .jsonl file for each member.")
    return {path.stem: path for path in paths}


def read_member(path: Path, qids: Sequence[fields.Qid]) -> list[Array]:
    """The same as `read_spans`, with scores that fusion can use."""
    member = read_spans(path, qids)
    for qid, spans in zip(qids, member, strict=True):
        if ((spans[:, 2] < 0) | (spans[:, 2] > 1)).any():
            raise AmrError(f"{path}: fusion needs scores from 0 to 1, and {qid!r} has others.")
    return member
