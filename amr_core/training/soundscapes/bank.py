"""The clips that soundscapes are mixed from: a manifest's, and synthetic ones."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.random import Generator
from pydantic import AliasChoices, BaseModel, Field, ValidationError, field_validator
from tqdm import tqdm

from amr_core.audio.decoding import read_audio
from amr_core.audio.folders import recordings_by_stem
from amr_core.core.errors import AmrError
from amr_core.core.spans import Array
from amr_core.encoders.builtin.backbones import SAMPLE_RATE
from amr_core.formats.captions import read_captions
from amr_core.formats.rows import read_rows
from amr_core.runtime.digests import file_digest
from amr_core.runtime.files import replacing
from amr_core.training.soundscapes.synthesis import SYNTHESISERS
from amr_core.training.soundscapes.vocabulary import certain, sounds_named, vocabulary

# Heads must see curves of clips that the encoder never met, and tuning clips that neither met.
Part = Literal["encoder", "heads", "tuning", "all"]
SYNTHETIC_SHARE = 0.006  # clips per synthesiser, as a share of the real ones
LEVEL_STEP = SAMPLE_RATE // 50


class ManifestRow(BaseModel, str_strip_whitespace=True, coerce_numbers_to_str=True):
    path: str
    kind: Literal["event", "background"] = "event"
    labels: list[str] = Field(default=[], validation_alias=AliasChoices("labels", "label"))
    captions: list[str] = Field(default=[], validation_alias=AliasChoices("captions", "caption"))
    title: str = ""
    split: Literal["train", "val"] | None = None
    group: str = ""  # clips of one source recording stay in one part

    @field_validator("labels", "captions", mode="before")
    @classmethod
    def _from_cell(cls, value: object) -> object:
        return re.findall(r"[^|\s][^|]*", value) if isinstance(value, str) else value

    @field_validator("kind", "split", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value

    @property
    def part(self) -> Part:
        lot = zlib.crc32((self.group or self.path).encode())
        if self.split == "train" or (self.split is None and lot // 5 % 7):
            return "encoder"
        return "heads" if lot % 5 < 3 else "tuning"


@dataclass(frozen=True, eq=False)
class Clip:
    samples: Array  # float16, peak 1, without leading or trailing silence
    sounds: frozenset[str]  # names in the vocabulary
    texts: tuple[str, ...]  # its own labels, title and captions
    background: bool = False
    doubtful: frozenset[str] = frozenset()  # somewhere in the clip, but not throughout
    captions: tuple[str, ...] = ()


def read_manifest(path: Path) -> list[ManifestRow]:
    rows = []
    for line, fields in read_rows(path):
        try:
            given = {k.strip().lower(): v for k, v in fields.items() if v not in ("", None)}
            rows.append(ManifestRow(**given))
        except ValidationError as error:
            raise AmrError.invalid(f"{path}, line {line}", error) from error
    if rows and not any(row.labels or row.captions or row.title for row in rows):
        raise AmrError(f"{path} describes no clip; give the columns labels, captions or title.")
    return rows


def _caption_rows(table: Path, audio: Path) -> list[ManifestRow]:
    captions = read_captions(table)
    paths = recordings_by_stem(audio, captions)
    return [
        ManifestRow(path=str(paths[name].absolute()), captions=captions[name]) for name in paths
    ]


def step_levels(samples: Array) -> Array:
    """Level in dB of each 20 ms."""
    steps = np.pad(samples, (0, -len(samples) % LEVEL_STEP)).reshape(-1, LEVEL_STEP)
    return 10 * np.log10(np.square(steps, dtype=np.float32).mean(axis=1) + 1e-12)


def tidy(samples: Array) -> Array:
    """Trim what lies 35 dB under the loudest step, and set the peak to 1."""
    levels = step_levels(samples)
    loud = np.flatnonzero(levels > levels.max() - 35)
    samples = samples[loud[0] * LEVEL_STEP : (loud[-1] + 1) * LEVEL_STEP]
    return (samples / max(np.abs(samples).max(), 1e-9)).astype(np.float16)


class ClipBank:
    """One part of a manifest. Draws favour rare sounds, so that common ones do not swamp them."""

    def __init__(self, manifest: Path, part: Part, work: Path, audio: Path | None = None) -> None:
        """With `audio`, the manifest is a published caption table for the clips in that folder."""
        rows = _caption_rows(manifest, audio) if audio else read_manifest(manifest)
        rows = [row for row in rows if part in ("all", row.part)]
        self.identity = f"{part}-{file_digest(manifest)[:12]}"
        stored = work / f"clips-{self.identity}.npz"
        if not rows:
            raise AmrError(f"{manifest} has too few clips: none falls in the part kept for {part}.")
        if not stored.exists():
            paths = (manifest.parent / row.path.replace("\\", "/") for row in rows)
            progress = tqdm(paths, "Decoding clips", len(rows), disable=None)
            decoded = [tidy(read_audio(path, SAMPLE_RATE)) for path in progress]
            with replacing(stored) as scratch, scratch.open("wb") as file:
                np.savez(
                    file, samples=np.concatenate(decoded), ends=np.cumsum(list(map(len, decoded)))
                )
        with np.load(stored) as arrays:
            decoded = np.split(arrays["samples"], arrays["ends"][:-1])
        clips = map(_describe, rows, decoded)
        self.clips = [clip for clip in clips if len(clip.samples) > 800 and clip.samples.any()]
        self.clips += self._synthesise(np.random.default_rng(zlib.crc32(part.encode())))
        self.events = [clip for clip in self.clips if not clip.background]
        self.backgrounds = [clip for clip in self.clips if clip.background]

    def draw(self, rng: Generator) -> Clip:
        return self.events[np.searchsorted(self._cumulative_odds, rng.random())]

    @cached_property
    def by_sound(self) -> dict[frozenset[str], list[Clip]]:
        groups: dict[frozenset[str], list[Clip]] = {}
        for clip in self.events:
            groups.setdefault(clip.sounds, []).append(clip)
        return groups

    @cached_property
    def _cumulative_odds(self) -> Array:
        counts = Counter(clip.sounds for clip in self.events)
        odds = np.cumsum(
            [
                max((vocabulary()[name].weight for name in clip.sounds), default=1)
                * min(1, len(clip.samples) / SAMPLE_RATE + 0.3)
                / (counts[clip.sounds] + 0.002 * len(self.events)) ** 0.6
                for clip in self.events
            ]
        )
        return odds / odds[-1]

    def _synthesise(self, rng: Generator) -> list[Clip]:
        @cache
        def clips_of(sound: str) -> list[Clip]:
            return [clip for clip in self.clips if sound in certain(clip.sounds)]

        def draw(sound: str) -> Array:
            if not (pool := clips_of(sound)):
                raise LookupError(sound)
            return pool[rng.integers(len(pool))].samples.astype(np.float32)

        made = []
        for name, synthesise in SYNTHESISERS.items():
            for _ in range(max(2, round(SYNTHETIC_SHARE * len(self.clips)))):
                try:
                    made.append(Clip(tidy(synthesise(rng, draw)), frozenset({name}), ()))
                except LookupError:  # the manifest lacks the sound that this one is made from
                    break
        return made


def _describe(row: ManifestRow, samples: Array) -> Clip:
    title = " ".join(re.findall(r"[A-Z]?[a-z]{2,}|[A-Z]{3,}", row.title))
    texts = [*row.labels, *row.captions] + [title] * (" " in title or not row.labels)
    names: Sequence[str] = row.labels or row.captions[:1] or [row.title]
    sounds = sounds_named(names)
    # Tags such as "Speech" beside "Fire alarm" hold for a part of the clip that nobody marked.
    doubtful = sounds & {"speech", "music"} if len(sounds) > 1 else frozenset()
    own = [text.lower() for text in texts if text and not sounds_named([text]) & doubtful]
    return Clip(
        samples,
        sounds - doubtful,
        tuple(dict.fromkeys(own)),
        row.kind == "background",
        doubtful,
        tuple(row.captions),
    )
