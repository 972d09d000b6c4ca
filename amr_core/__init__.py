"""Audio moment retrieval: describe a sound and find it in a long recording."""

from typing import TYPE_CHECKING

from amr_core.errors import AmrError

if TYPE_CHECKING:
    from amr_core.retriever import Retriever

__all__ = ["AmrError", "Retriever"]


def __getattr__(name: str) -> type:
    # Importing torch takes seconds, and `amr evaluate` has no use for it.
    if name == "Retriever":
        from amr_core.retriever import Retriever

        return Retriever
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
