"""Files that describe recordings: labels, queries, captions and predictions."""

from amr_core.labels.annotations import Label, read_labels, read_queries
from amr_core.labels.captions import read_captions
from amr_core.labels.predictions import (
    Prediction,
    read_predictions,
    read_spans,
    write_predictions,
)
from amr_core.labels.rows import read_rows

__all__ = [
    "Label",
    "Prediction",
    "read_captions",
    "read_labels",
    "read_predictions",
    "read_queries",
    "read_rows",
    "read_spans",
    "write_predictions",
]
