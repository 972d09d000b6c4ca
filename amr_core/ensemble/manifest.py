"""An ensemble on disk: a JSON file that lists its members, beside the weights they name."""

import filecmp
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field, PrivateAttr, ValidationError, model_validator

from amr_core.core import limits
from amr_core.core.errors import AmrError
from amr_core.core.results import MemberKind
from amr_core.encoders.retired import with_retired
from amr_core.ensemble.candidates import CUTTERS
from amr_core.ensemble.fusion import DEFAULT_IOU
from amr_core.runtime.files import ADAPTER, WEIGHTS, check_output, copy_file, write_text

VERSION = 2
FILE_NAME = "ensemble.json"
Name = Annotated[str, Field(pattern=r"^\w[\w.+-]*$")]  # safe as a file name
Share = Annotated[float, Field(ge=0, le=1)]


class MemberSpec(BaseModel, extra="forbid", frozen=True):
    name: Name
    family: str
    head: Name | None = None  # its weights file; without one, the member reads the relevance curve
    cutter: str | None = None  # how to cut the curve; without one, the head's own spans
    seconds: Annotated[float, Field(gt=0, le=600)] = 1.0  # the cutter's time scale
    pooled: bool = True  # reads the query pooled with its other wordings, if there are any
    weight: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1.0

    @property
    def kind(self) -> MemberKind:
        return "curve" if not self.head else "saliency" if self.cutter else "spans"

    @model_validator(mode="after")
    def _has_spans(self) -> Self:
        if self.cutter not in CUTTERS and (self.cutter or not self.head):
            raise ValueError(f"its cutter must be one of {', '.join(CUTTERS)}")
        return self


class TrainedOn(BaseModel, extra="forbid"):
    """The one encoder whose features raw-feature heads understand."""

    name: str | None = None  # none for published feature archives
    identity: str


class Manifest(BaseModel, extra="forbid"):
    version: int = VERSION
    encoder: TrainedOn | None = None  # without one, any text-aligned encoder will do
    members: list[MemberSpec] = Field(min_length=1, max_length=limits.MEMBERS)
    fusion_iou: Share = DEFAULT_IOU
    rescorer: Name | None = None
    adapter: Name | None = None  # a built-in encoder's weights, which were trained with it
    threshold: Share = 0.25
    least_relevance: Share = 0  # a span in which the encoder's score stays under this is no match
    _folder: Path = PrivateAttr(Path())

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if len({member.name for member in self.members}) < len(self.members):
            raise ValueError("two members have the same name")
        return self

    @classmethod
    def load(cls, path: Path | None = None) -> "Manifest":
        """From a manifest or its folder; by default, the shipped one."""
        path = _file(path or WEIGHTS)
        if not path.is_file():
            raise AmrError(f"There is no ensemble at {path}.")
        try:
            if _Versioned.model_validate_json(data := path.read_bytes()).version > VERSION:
                raise AmrError(f"{path} was written by a newer release; upgrade to open it.")
            manifest = cls.model_validate_json(data).at(path.parent)
        except ValidationError as error:
            raise AmrError.invalid(path, error) from error
        # In version 1, a recipe's adapter lay beside the manifest, which did not name it.
        beside = manifest.path_of(ADAPTER)
        if manifest.version == 1 and beside.is_file() and path.parent != WEIGHTS:
            manifest.adapter = ADAPTER
        manifest.version = VERSION
        return manifest

    def at(self, folder: Path) -> "Manifest":
        """Say where the weights lie."""
        self._folder = folder
        return self

    def path_of(self, name: str) -> Path:
        return self._folder / name

    @property
    def heads(self) -> list[str]:
        return list(dict.fromkeys(member.head for member in self.members if member.head))

    @property
    def files(self) -> list[str]:
        return list(filter(None, [*self.heads, self.rescorer, self.adapter]))

    def encoder_to_load(
        self, name: str | None, checkpoint: Path | None
    ) -> tuple[str | None, Path | None]:
        """The name and checkpoint of the encoder, given those that the user asked for."""
        if self.encoder and not self.encoder.name:
            raise AmrError(f"This ensemble reads {self.encoder.identity}, not recordings.")
        trained_with = str(self.encoder.name) if self.encoder else "builtin"
        if self.adapter and not checkpoint and name in (None, trained_with):
            return trained_with, self.path_of(self.adapter).absolute()
        if self.encoder:
            name = name or trained_with
            return (name if checkpoint else with_retired(name, self.encoder.identity)), checkpoint
        return name, checkpoint

    def keeping(self, names: Iterable[str]) -> "Manifest":
        kept = set(names)
        return self.model_copy(update={"members": [m for m in self.members if m.name in kept]})

    def check_destination(self, path: Path, source: Path | None = None) -> None:
        """Refuse `source`, and any place that holds more than this ensemble or a pruned copy."""
        check_output(path := _file(path), [_file(source)] if source else [], self._includes)
        for name in self.files:
            is_same = partial(filecmp.cmp, self.path_of(name), shallow=False)
            check_output(path.parent / name, replaceable=is_same)

    def _includes(self, path: Path) -> bool:
        try:
            stored = Manifest.load(path)
        except AmrError:
            return False
        return stored.model_dump() == self.keeping(m.name for m in stored.members).model_dump()

    def save(self, path: Path, replace: bool = False) -> None:
        """Write to a manifest or a folder, and copy the weights there if they lie elsewhere.

        Other work in that place is refused, unless the caller has checked it and says `replace`.
        """
        if not replace:
            self.check_destination(path)
        path = _file(path)
        for name in self.files:
            if self._folder.resolve() != path.parent.resolve():
                copy_file(self.path_of(name), path.parent / name)
        write_text(path, self.model_dump_json(indent=1, exclude_none=True) + "\n")


class _Versioned(BaseModel):
    version: int = VERSION


def _file(path: Path) -> Path:
    return path if path.suffix == ".json" else path / FILE_NAME
