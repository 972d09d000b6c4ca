"""Errors that the user can act on."""

from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from pydantic import ValidationError


class AmrError(Exception):
    """Carries one sentence for the user: the command and the page show it without a traceback."""

    @classmethod
    def invalid(cls, place: object, error: "ValidationError") -> Self:
        """Name the first field that is wrong."""
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        problem = fault["msg"].removeprefix("Value error, ")
        return cls(": ".join(filter(None, [str(place), field, problem])) + ".")


class DownloadError(AmrError):
    """A model is neither on this machine nor served by the hub."""


class RefusedError(DownloadError):
    """The hub was reached, and does not serve the model."""


class RecordingError(AmrError):
    """One recording cannot be searched; others may be."""
