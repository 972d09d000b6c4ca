"""A recipe's data, by name: synthesised, read and encoded when first needed."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from amr_core.audio.folders import recordings_by_stem
from amr_core.core.errors import AmrError
from amr_core.encoders.base import Encoder
from amr_core.ensemble.manifest import TrainedOn
from amr_core.features.cache import FeatureCache
from amr_core.formats.labels import Label, empty_tracks, read_labels, read_queries
from amr_core.runtime.digests import file_digest, memoised, text_digest
from amr_core.training.corpus import LabelledQuery, archived_corpus, encode_corpus, keep_back
from amr_core.training.recipe import Recipe
from amr_core.training.soundscapes.bank import ClipBank, clips_digest
from amr_core.training.soundscapes.clip_list import (
    ClipPart,
    ManifestRow,
    caption_rows,
    read_manifest,
)
from amr_core.training.soundscapes.debian import debian_rows
from amr_core.training.soundscapes.scenes import write_soundscapes

log = logging.getLogger(__name__)

MOST_NEGATIVES = 8  # queries for each recording with an empty label track


class Corpora:
    def __init__(
        self, recipe: Recipe, root: Path, work: Path, encoder: Callable[[], Encoder]
    ) -> None:
        self.recipe, self.root, self.work, self.encoder = recipe, root, work, encoder
        self._labels = cache(self._read_labels)
        self._clip_rows = cache(self._read_clip_rows)
        self._clips_digest = cache(lambda *source: clips_digest(self._clip_rows(*source), work))
        self._examples: dict[str, list[LabelledQuery]] = {}
        self._banks: dict[tuple, ClipBank] = {}
        self._features = FeatureCache(work / "cache")
        self._features.limit = math.inf

    def check(self) -> None:
        """Name a missing input."""
        paths = [self.recipe.clips, self.recipe.checkpoint]
        for data in self.recipe.data.values():
            paths += [
                data.clips,
                data.labels,
                data.audio,
                *data.audio_features,
                *data.text_features,
            ]
        for path in filter(None, paths):
            if not (self.root / path).exists():
                raise AmrError(
                    f"The recipe needs {self.root / path}; --data says where its paths start."
                )

    def __getitem__(self, name: str) -> list[LabelledQuery]:
        if name not in self._examples:
            data, labels = self.recipe.data[name], self._labels(name)
            if data.audio_features:
                audio, text = (
                    [self.root / p for p in paths]
                    for paths in (data.audio_features, data.text_features)
                )
                self._examples[name] = archived_corpus(labels, audio, text)
            else:
                folder = (
                    self._folder(name) / "audio" if data.synthesise else self.root / str(data.audio)
                )
                kinds = [
                    stage.head.get("inputs", self.recipe.head.inputs)
                    for stage in self.recipe.stages.values()
                ]
                tokens = "tokens" in kinds or self.recipe.base not in (None, "shipped")
                log.info("Encoding %s.", name)
                self._examples[name] = encode_corpus(
                    labels, folder, self.encoder(), self._features, tokens
                )
        return self._examples[name]

    def for_training(self, names: Iterable[str]) -> list[LabelledQuery]:
        return [example for name in names for example in self._split(name)[0]]

    def for_tuning(self, names: Iterable[str]) -> list[LabelledQuery]:
        return [example for name in names for example in self._split(name)[1]]

    def _split(self, name: str) -> tuple[list[LabelledQuery], list[LabelledQuery]]:
        return keep_back(self[name]) if self._is_divided(name) else (self[name], self[name])

    def _is_divided(self, name: str) -> bool:
        """Whether a set is divided between training and tuning."""
        tuning = self.recipe.tuning
        steps: list[Any] = [*self.recipe.stages.values(), self.recipe.rescoring]
        trained = any(name in step.data for step in steps if step)
        return bool(trained and tuning and tuning.keep_back and name in tuning.data)

    def identity(self, name: str) -> str:
        """Changes whenever the examples would."""
        data = self.recipe.data[name]
        labels = [(row.qid, row.query, row.vid, row.windows.tolist()) for row in self._labels(name)]
        common = labels, self._is_divided(name), self.trained_on()
        if data.synthesise:
            return text_digest(common, self._folder(name).name)
        folders = [self.root / path for path in (*data.audio_features, *data.text_features)]
        files = [file for folder in folders for file in sorted(folder.glob("*.npz"))]
        if not folders:
            vids = dict.fromkeys(row.vid for row in self._labels(name))
            files = list(recordings_by_stem(self.root / str(data.audio), vids).values())
        contents = [memoised(file, file_digest, self.work) for file in files]
        return text_digest(common, contents)

    def trained_on(self) -> TrainedOn:
        for data in self.recipe.data.values():
            if data.audio_features:
                folders = "+".join(path.name for path in data.audio_features)
                return TrainedOn(name=None, identity=f"the feature archives {folders}")
        return TrainedOn(name=self.encoder().name, identity=self.encoder().identity)

    def bank(
        self, part: ClipPart, clips: Path | None = None, audio: Path | None = None
    ) -> ClipBank:
        if (key := (part, clips, audio)) not in self._banks:
            self._banks[key] = ClipBank(self._clip_rows(clips, audio), part, self.work)
        return self._banks[key]

    def release_banks(self) -> None:
        self._banks.clear()

    def _read_clip_rows(self, clips: Path | None, audio: Path | None) -> list[ManifestRow]:
        path = self.root / str(clips or self.recipe.clips)
        rows = caption_rows(path, self.root / audio) if audio else read_manifest(path)
        return rows + (
            debian_rows(self.work / "debian") if self.recipe.debian and not clips else []
        )

    def _folder(self, name: str) -> Path:
        data = self.recipe.data[name]
        return (
            self.work
            / "data"
            / f"{name}-{text_digest(data, self._clips_digest(data.clips, data.audio))[:8]}"
        )

    def _read_labels(self, name: str) -> list[Label]:
        data = self.recipe.data[name]
        if not data.synthesise:
            path = self.root / str(data.labels)
            labels = (read_queries if name in self.recipe.test else read_labels)(path)
            labels = labels + negatives(labels, empty_tracks(path))
            _log_counts(name, labels)
            return labels
        folder = self._folder(name)
        if not (folder / "labels.jsonl").exists():
            bank = self.bank(data.part, data.clips, data.audio)
            write_soundscapes(bank, data.synthesise, data.recordings, data.seed, folder)
        return read_labels(folder / "labels.jsonl")


def negatives(labels: Sequence[Label], vids: Sequence[str]) -> list[Label]:
    """The labels' queries, taken in turn, as absent from the recordings `vids`."""
    queries = list(dict.fromkeys(label.query for label in labels))
    count = min(len(queries), MOST_NEGATIVES)
    return [
        Label(
            f"{vid}_{k + 1}", queries[(row * count + k) % len(queries)], vid, None, np.zeros((0, 2))
        )
        for row, vid in enumerate(vids)
        for k in range(count)
    ]


def _log_counts(name: str, labels: Sequence[Label]) -> None:
    present = {label.vid for label in labels if len(label.windows)}
    log.info(
        "%s: %d labels in %d recordings, and %d recordings without any.",
        *(name, sum(len(label.windows) for label in labels), len(present)),
        len({label.vid for label in labels} - present),
    )
