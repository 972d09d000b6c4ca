"""A list of training clips, and which part of training each serves."""

import zlib
from pathlib import Path
from typing import Literal

from pydantic import AliasChoices, BaseModel, Field, ValidationError, field_validator

from amr_core.audio.folders import recordings_by_stem
from amr_core.core.errors import AmrError
from amr_core.formats.captions import read_captions
from amr_core.formats.fields import clean_text
from amr_core.formats.rows import read_rows

# Heads must see curves of clips that the encoder never met, and tuning clips that neither met.
ClipPart = Literal["encoder", "heads", "tuning", "all"]


class ManifestRow(BaseModel, str_strip_whitespace=True, coerce_numbers_to_str=True):
    path: str
    kind: Literal["event", "background"] = "event"
    labels: list[str] = Field(default=[], validation_alias=AliasChoices("labels", "label"))
    captions: list[str] = Field(default=[], validation_alias=AliasChoices("captions", "caption"))
    title: str = ""
    split: Literal["train", "val"] | None = None
    group: str = ""  # clips of one source recording are all in the encoder's part, or none is

    @field_validator("labels", "captions", mode="before")
    @classmethod
    def _from_cell(cls, value: object) -> object:
        texts = value.split("|") if isinstance(value, str) else value
        return list(filter(None, map(clean_text, texts))) if isinstance(texts, list) else texts

    @field_validator("kind", "split", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value

    @property
    def part(self) -> ClipPart:
        checksum = zlib.crc32((self.group or self.path).encode())
        if self.split == "train" or (self.split is None and checksum // 5 % 7):
            return "encoder"
        # Heads see only curves, so these two may share a source; that gives both every sound.
        return "heads" if zlib.crc32(Path(self.path).name.encode()) % 5 < 3 else "tuning"


def read_manifest(path: Path) -> list[ManifestRow]:
    rows = []
    for line, fields in read_rows(path):
        try:
            given = {k.strip().lower(): v for k, v in fields.items() if v not in ("", None)}
            rows.append(ManifestRow(**{"group": given.get("path", "")} | given))
        except ValidationError as error:
            raise AmrError.invalid(f"{path}, line {line}", error) from error
    if not any(row.labels or row.captions or row.title for row in rows):
        raise AmrError(f"{path} describes no clip; give the columns labels, captions or title.")
    for row in rows:
        row.path = str(path.parent / row.path.replace("\\", "/"))
    return rows


def caption_rows(table: Path, audio: Path) -> list[ManifestRow]:
    """The rows of a published caption table, for the clips in the folder `audio`."""
    captions = read_captions(table)
    paths = recordings_by_stem(audio, captions)
    return [
        ManifestRow(path=str(paths[name].absolute()), captions=captions[name]) for name in paths
    ]
