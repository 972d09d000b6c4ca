"""A visitor's work: what is open, the queries, the settings and the verdicts.

The browser holds it and sends it with each job, so it outlives the server. A saved review is the
same thing as a file.
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from amr_core.core import limits
from amr_core.core.errors import AmrError
from amr_core.core.recording import Selection
from amr_core.ensemble.fusion import Method
from amr_core.ensemble.manifest import Share

VERSION = 1
QUERIES = 6  # on one timeline
Seconds = Annotated[float, Field(ge=0, le=1e7)]
Name = Annotated[str, Field(max_length=4096)]


class SourceName(BaseModel):
    """A file, or the host's whole archive if the kind is "archive" and the name is empty."""

    kind: Literal["upload", "example", "archive"]
    name: Name
    size: int = 0  # an upload's bytes, by which it is known when it is opened again
    token: str = ""  # an upload's; a saved review has none


class Span(BaseModel):
    start: Seconds
    end: Seconds


class Place(Span):
    file: Name


class Clip(BaseModel):
    """An example of a sound."""

    source: Annotated[int, Field(ge=0)]  # an index of `Work.sources`
    file: Name
    start: Seconds = 0
    end: Seconds | None = None
    digest: Name = ""  # as in a Mark


class Mark(Place):
    """A verdict, with the moment's edges as the visitor left them."""

    id: Name
    verdict: Literal["accepted", "rejected"]
    found: Span | None = None  # as the search gave it; None if the visitor added it
    score: Share = 1
    label: Name = ""  # in place of the query's name
    digest: Name = ""  # of the file as it was, if it is the archive's, which the host may replace


class Query(BaseModel):
    id: int
    name: Name
    text: str = ""  # other wordings follow a "|"
    like: list[Clip] = Field(default=[], max_length=limits.EXAMPLES)
    unlike: list[Clip] = Field(default=[], max_length=limits.EXAMPLES)
    sound: Annotated[int, Field(ge=0)] | None = None  # a taught sound's index in `Work.sources`
    threshold: Share | None = None
    marks: list[Mark] = []
    outdated: list[Mark] = []  # those on files that have changed since; kept, but not used
    label: Name | None = None  # the truth's; by default the one that the name fits
    # The state of the archive that it was answered in.
    listing: str = Field(default="", exclude=True)


class TrueLabel(BaseModel):
    text: Name
    file: Name
    windows: list[tuple[Seconds, Seconds]]


class Truth(BaseModel):
    name: Name  # of the label file
    labels: list[TrueLabel]
    notices: list[str] = []  # on what was dropped or assumed in reading it


class Edits(BaseModel):
    """The arguments of `Survey.edited`."""

    merge: Seconds = 0
    min_length: Seconds = 0
    handles: Seconds = 0
    invert: bool = False


class Work(BaseModel):
    kind: Literal["review"] = "review"
    version: int = VERSION
    sources: list[SourceName] = Field(min_length=1)  # what is searched, then clips and sounds
    encoder: str = ""  # by default the host's first
    track: int | None = None
    channel: int | None = None
    without: list[str] = []
    iou: Share | None = None
    method: Method = "wbf"
    edits: Edits = Edits()
    fps: Annotated[float, Field(ge=1, le=240)] | None = None
    queries: list[Query] = Field(default=[], max_length=QUERIES)
    truth: Truth | None = None
    partial: bool = Field(default=False, exclude=True)  # search only what is encoded already

    @model_validator(mode="after")
    def _lists_its_sources(self) -> Self:
        for query in self.queries:
            used = [query.sound or 0, *(clip.source for clip in (*query.like, *query.unlike))]
            if max(used) >= len(self.sources):
                raise ValueError("a query names a file that is not among the sources")
        return self

    @property
    def selection(self) -> Selection:
        return Selection(self.track, self.channel)

    @property
    def is_archive(self) -> bool:
        return self.sources[0].kind == "archive" and not self.sources[0].name

    def source(self, index: int, file: str = "") -> SourceName:
        """`file` chooses among the archive's recordings."""
        if index == 0 and self.is_archive and file:
            return SourceName(kind="archive", name=file)
        return self.sources[index]


class _Header(BaseModel):
    kind: Literal["review"]
    version: int


def read_review(name: str, content: bytes) -> Work | None:
    """None if the content is something else."""
    try:
        header = _Header.model_validate_json(content)
    except ValidationError:
        return None
    if header.version > VERSION:
        raise AmrError(f"{name} was written by a newer release; upgrade to open it.")
    try:
        return Work.model_validate_json(content)
    except ValidationError as error:
        raise AmrError.invalid(name, error) from error
