"""Labelled recordings, encoded and held in memory for training."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F
from tqdm import tqdm

from amr_core.audio.folders import recordings_by_stem
from amr_core.core.curves import grid_steps
from amr_core.core.errors import AmrError
from amr_core.core.recording import BANDS, GRID_RATE, LEVEL_RATE, Recording
from amr_core.core.spans import Array, lengths, merged
from amr_core.encoders.base import Encoder, TextFeatures
from amr_core.encoders.joined import join_tokens
from amr_core.evidence.reading import Reading, query_logits, reading_of
from amr_core.evidence.relevance import LOWEST
from amr_core.features.cache import FeatureCache
from amr_core.formats.labels import Label
from amr_core.query.grammar import Query, parse
from amr_core.query.pooling import pool


@dataclass(frozen=True, eq=False)
class LabelledQuery:
    label: Label
    recording: Recording
    query: Query
    text: TextFeatures
    logits: Array  # [query.texts, steps]

    @property
    def reading(self) -> Reading:
        return reading_of(self.recording, self.query, self.text, self.logits)

    @property
    def windows(self) -> Array:
        return self.label.windows.clip(0, self.recording.duration)


@torch.no_grad()
def encode_corpus(
    labels: Sequence[Label], audio: Path, encoder: Encoder, cache: FeatureCache, tokens: bool
) -> list[LabelledQuery]:
    """Text tokens are large, and kept only if `tokens` says that a head reads them."""
    paths = recordings_by_stem(audio, {label.vid: None for label in labels})
    progress = tqdm(paths.items(), "Encoding", unit="file", disable=None)
    recordings = {vid: cache.encoded(path, encoder) for vid, path in progress}
    queries = [parse(label.query) for label in labels]
    texts = sorted(
        {text for q in queries for text in (q.text, *q.phrases)}, key=lambda t: (len(t), t)
    )
    parts = []
    for first in tqdm(range(0, len(texts), 64), "Reading queries", disable=None):
        part = encoder.embed_text(texts[first : first + 64])
        parts.append(part if tokens else replace(part, tokens=part.vectors.split(1)))
    embedded = {text: (parts[i // 64], i % 64) for i, text in enumerate(texts)}

    def look_up(wanted: Sequence[str]) -> TextFeatures:
        rows = [
            (p.vectors[i], p.scale[i], p.bias[i], p.tokens[i])
            for p, i in map(embedded.__getitem__, wanted)
        ]
        vectors, scale, bias, words = zip(*rows, strict=True)
        return TextFeatures(torch.stack(vectors), torch.stack(scale), torch.stack(bias), words)

    examples = []
    for label, query in zip(labels, queries, strict=True):
        recording, text = recordings[label.vid], pool(look_up, query)
        logits = query_logits(encoder, recording, query, text)
        examples.append(LabelledQuery(label, recording, query, text, logits))
    return examples


def archived_corpus(
    labels: Sequence[Label], audio: Sequence[Path], text: Sequence[Path]
) -> list[LabelledQuery]:
    """From published features: `<vid>.npz` with a row a second, and `qid<qid>.npz` with tokens.

    Several folders are joined along the feature axis, each at unit length.
    """
    recordings: dict[str, Recording] = {}
    examples = []
    for label in tqdm(labels, "Reading features", disable=None):
        if label.vid not in recordings:
            parts = [_matrix(folder / f"{label.vid}.npz", "features") for folder in audio]
            recordings[label.vid] = _archived_recording(label, parts)
        recording = recordings[label.vid]
        words = [_matrix(folder / f"qid{label.qid}.npz", "last_hidden_state") for folder in text]
        tokens = join_tokens(words)
        vector = F.normalize(tokens.mean(0, keepdim=True), dim=-1)
        features = TextFeatures(vector, torch.ones(1), torch.zeros(1), [tokens])
        query = parse(label.query)
        flat = np.broadcast_to(
            np.float32(LOWEST), (len(query.texts), grid_steps(recording.duration))
        )
        examples.append(LabelledQuery(label, recording, query, features, flat))
    return examples


def hold_out(
    examples: Sequence[LabelledQuery], count: int
) -> tuple[list[LabelledQuery], list[LabelledQuery]]:
    """Those to train on, and about `count` others from whole recordings, at most a fifth."""
    vids = _shuffled({example.label.vid for example in examples})
    answerable = sum(len(example.windows) > 0 for example in examples)
    held = set(vids[: min(len(vids) // 5, round(count * len(vids) / max(answerable, 1)))])
    training = [example for example in examples if example.label.vid not in held]
    return training, [e for e in examples if e.label.vid in held and len(e.windows)]


def keep_back(examples: Sequence[LabelledQuery]) -> tuple[list[LabelledQuery], list[LabelledQuery]]:
    """Those to train on, and a quarter to calibrate on: of the recordings with windows and without.

    Of a kind with fewer than four recordings, each is divided in time. If no window can be
    spared, nothing is kept back.
    """
    by_vid: dict[str, list[LabelledQuery]] = {}
    for example in examples:
        by_vid.setdefault(example.label.vid, []).append(example)
    present = {example.label.vid for example in examples if len(example.windows)}
    training, kept = [], []
    for kind in (present, by_vid.keys() - present):
        for place, vid in enumerate(_shuffled(kind)):
            if len(kind) < 4:
                earlier, later = _divided(by_vid[vid])
                training += earlier
                kept += later
            else:
                (kept if place % 4 == 3 else training).extend(by_vid[vid])
    return (training, kept) if any(len(e.windows) for e in kept) else ([*examples], [])


def _divided(examples: list[LabelledQuery]) -> tuple[list[LabelledQuery], list[LabelledQuery]]:
    """One recording's queries, before its last quarter of windows and from there on."""
    recording = examples[0].recording
    windows = merged(np.concatenate([example.windows for example in examples]))
    if 0 < len(windows) < 4:
        return examples, []
    last = len(windows) - len(windows) // 4
    cut = (windows[last - 1, 1] + windows[last, 0]) / 2 if last else 0.75 * recording.duration
    cut = int(cut * GRID_RATE) / GRID_RATE

    def between(start: float, end: float) -> list[LabelledQuery]:
        part, first = recording.excerpt(start, end), round(start * GRID_RATE)
        inside = [example.windows.clip(start, end) - start for example in examples]
        return [
            replace(
                example,
                label=replace(example.label, windows=spans[lengths(spans) > 1 / GRID_RATE]),
                recording=part,
                logits=example.logits[:, first : first + grid_steps(part.duration)],
            )
            for example, spans in zip(examples, inside, strict=True)
        ]

    return (between(0, cut), between(cut, recording.duration)) if cut >= 1 else (examples, [])


def _shuffled(vids: Iterable[str]) -> list[str]:
    return sorted(vids, key=lambda vid: (zlib.crc32(vid.encode()), vid))


def _matrix(path: Path, key: str) -> torch.Tensor:
    try:
        with np.load(path) as archive:
            rows = torch.from_numpy(np.atleast_2d(archive[key].squeeze()).astype(np.float32))
    except (KeyError, ValueError, EOFError) as error:
        raise AmrError(f"{path} is not a feature archive with the key '{key}'.") from error
    return F.normalize(rows, dim=-1)


def _archived_recording(label: Label, parts: list[torch.Tensor]) -> Recording:
    # Extractors differ by a row at the end; anything more is another frame rate.
    seconds = label.duration or max(map(len, parts))
    if max(map(len, parts)) - min(map(len, parts)) > 2:
        raise AmrError(
            f"The features of {label.vid} have {[len(p) for p in parts]} rows, not one a second."
        )
    rows = torch.arange(int(np.ceil(seconds)))
    frames = torch.cat([part[rows.clamp(max=len(part) - 1)] for part in parts], dim=1)
    steps = int(np.ceil(seconds * LEVEL_RATE))
    peaks, bands = (
        np.broadcast_to(np.float32(1), steps),
        np.broadcast_to(np.float16(0), (steps, BANDS)),
    )
    return Recording(
        Path(label.vid), "features", seconds, 0, 1.0, frames.half().numpy(), peaks, bands
    )
