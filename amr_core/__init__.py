"""Audio moment retrieval: describe a sound and find it in a long recording."""

from importlib import import_module
from typing import TYPE_CHECKING

from amr_core.core.errors import AmrError

if TYPE_CHECKING:
    from amr_core.archive import Archive
    from amr_core.archive.description import Describer
    from amr_core.archive.review import Review
    from amr_core.core.results import Moment, Result
    from amr_core.formats.labels import read_labels
    from amr_core.query.examples import Example, ExampleQuery
    from amr_core.retriever import Retriever

__all__ = [
    "AmrError",
    "Archive",
    "Describer",
    "Example",
    "ExampleQuery",
    "Moment",
    "Result",
    "Retriever",
    "Review",
    "read_labels",
]

# Imported on first use: torch takes seconds, and `amr evaluate` does not need it.
_MODULES = {
    "Archive": "archive",
    "Describer": "archive.description",
    "Example": "query.examples",
    "ExampleQuery": "query.examples",
    "Moment": "core.results",
    "Result": "core.results",
    "Retriever": "retriever",
    "Review": "archive.review",
    "read_labels": "formats.labels",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
