"""Fitting the whitening, the matcher and the verifier to queries by example."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from amr_core.core.recording import GRID_RATE
from amr_core.core.spans import Array, seconds_inside
from amr_core.ensemble.members import Ensemble
from amr_core.evaluation.detection import is_right
from amr_core.evidence.foreground import Embedding, Foreground
from amr_core.evidence.likeness import stretch
from amr_core.evidence.matcher import Matcher
from amr_core.evidence.reading import Reading, reading_of
from amr_core.evidence.relevance import HIGHEST, LOWEST
from amr_core.evidence.timbre import TimbreNetwork
from amr_core.evidence.verifier import Verifier, curve_features, likeness_features
from amr_core.evidence.whitening import Whitening
from amr_core.training.loop import Schedule, fit
from amr_core.training.matcher.queries import Collection, Comparison

_PEAK_WEIGHT = 0.15
_RANK = 64


@dataclass(frozen=True)
class Sample:
    """The steps or the spans of one query on one recording."""

    inputs: Tensor  # [n, features]
    truth: Tensor  # [n], 0 to 1
    is_present: bool


def fit_whitening(collections: Sequence[Collection], timbre: TimbreNetwork) -> Whitening:
    """From how takes of a kind differ, how frames of a take differ, and the backgrounds."""
    between, within, backgrounds = [], [], []
    for collection in collections:
        kinds: dict[int, list[Tensor]] = {}
        for recording, takes in collection:
            around = Foreground.of(recording, Embedding(timbre))
            backgrounds.append(around.background[:1])
            for take in takes:
                rows = stretch(take.start, take.end, around.frame_rate, len(around.distinct))
                frames = around.distinct[rows].float()
                mean = frames.mean(0)
                kinds.setdefault(take.kind, []).append(F.normalize(mean, dim=0))
                within.append(frames - mean)
        between += [each - each.mean(0) for each in map(torch.stack, kinds.values())]
    parts = map(torch.cat, (between, within, backgrounds))
    scatters = torch.stack([rows.T @ rows / rows.square().sum() for rows in parts])
    variances, directions = torch.linalg.eigh(scatters[0] + scatters[1] + scatters[2] / 2)
    damping = 1 - (1 + variances / variances.mean()).rsqrt()
    directions = (directions * damping.clamp(min=0).sqrt())[:, -_RANK:]
    whitening = Whitening(recording.encoder, *directions.shape)
    whitening.directions = directions
    return whitening


def step_sample(compared: Comparison) -> Sample:
    channels, windows = compared.template.channels(compared.around), compared.windows
    steps = (np.arange(len(channels))[:, None] + np.arange(2)) / GRID_RATE
    truth = (GRID_RATE * seconds_inside(steps, windows)).clip(0, 1)
    return Sample(channels, torch.from_numpy(truth).float(), len(windows) > 0)


def span_sample(compared: Comparison, matcher: Matcher, ensemble: Ensemble) -> Sample:
    """The spans that a search would put to the verifier."""
    template, around, recording = compared.template, compared.around, compared.recording
    logits, found = matcher.curve(template.channels(around)).clip(LOWEST, HIGHEST), []

    def keep(_: Reading, spans: Array) -> Array:
        found.append(spans)
        return spans[:, 2]

    reading = reading_of(recording, compared.query.parsed, None, np.tile(logits, (2, 1)), keep)
    ensemble.answer(reading, recording.encoder)
    (spans,) = found
    features = likeness_features(template, around, spans), curve_features(logits, spans)
    truth = torch.from_numpy(is_right(spans, compared.windows)).float()
    return Sample(torch.cat(features, dim=1), truth, len(compared.windows) > 0)


def train_matcher(samples: Sequence[Sample], schedule: Schedule) -> Matcher:
    torch.manual_seed(0)
    matcher = Matcher(samples[0].inputs.shape[1])

    def loss(batch: list[Sample]) -> Tensor:
        total = torch.zeros(())
        for length in {len(sample.truth) for sample in batch}:
            alike = [(each.inputs, each.truth) for each in batch if len(each.truth) == length]
            channels, truth = map(torch.stack, zip(*alike, strict=True))
            total = total + _loss(matcher(channels), truth).sum()
        return total

    _fit(matcher, samples, loss, schedule)
    return matcher


def train_verifier(samples: Sequence[Sample], schedule: Schedule) -> Verifier:
    """Queries for absent sounds count as much in all as those for present ones, as for words."""
    torch.manual_seed(0)
    verifier = Verifier(samples[0].inputs.shape[1])
    present = sum(sample.is_present for sample in samples)
    absent_weight = present / max(len(samples) - present, 1)

    def loss(batch: list[Sample]) -> Tensor:
        logits = verifier(torch.cat([sample.inputs for sample in batch]))
        truth = torch.cat([sample.truth for sample in batch])
        weights = [torch.full_like(s.truth, 1 if s.is_present else absent_weight) for s in batch]
        return F.binary_cross_entropy_with_logits(
            logits, truth, torch.cat(weights), reduction="sum"
        )

    _fit(verifier, samples, loss, schedule)
    return verifier


def _fit(
    network: Matcher | Verifier,
    samples: Sequence[Sample],
    loss: Callable[[list[Sample]], Tensor],
    schedule: Schedule,
) -> None:
    some = torch.cat([sample.inputs for sample in samples[::5]])
    network.mean, network.deviation = some.mean(0), some.std(0) + 0.02

    def losses(rows: np.ndarray, _: object) -> dict[str, Tensor]:
        return {"loss": loss([samples[row] for row in rows]) / len(rows)}

    with TemporaryDirectory() as folder:
        fit(network, losses, len(samples), schedule, 0, Path(folder))


def _loss(logits: Tensor, truth: Tensor) -> Tensor:
    """[batch]. One false peak makes a false match, so the peaks count beside the steps."""
    steps = F.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(1)
    near = F.max_pool1d(truth, 7, 1, 3) > 0
    false_peak = logits.masked_fill(near, -30).amax(1)
    true_peak = logits.masked_fill(truth == 0, -30).amax(1)
    peaks = F.softplus(false_peak) + F.softplus(-true_peak) * truth.any(1)
    return steps + _PEAK_WEIGHT * peaks
