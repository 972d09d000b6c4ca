"""Fitting the matcher to queries by example."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from amr_core.core.recording import GRID_RATE
from amr_core.evidence.foreground import Foreground
from amr_core.evidence.likeness import Profile, Template, stretch
from amr_core.evidence.matcher import Matcher
from amr_core.evidence.whitening import Whitening
from amr_core.training.loop import Schedule, fit
from amr_core.training.matcher.queries import Collection, Task, as_other_encoder, tasks

SCHEDULE = Schedule(epochs=6, batch=32, rate=6e-3, weight_decay=0.05, clip=1, cosine=True)
TASKS = 44  # of a collection as it is, and half as many as under another encoder
_PEAK_WEIGHT = 0.15
_RANK = 64

Sample = tuple[Tensor, Tensor]  # channels [steps, channels], and truth [steps] in 0 to 1


def fit_whitening(collections: Sequence[Collection]) -> Whitening:
    """From how takes of a kind differ, how frames of a take differ, and the backgrounds."""
    between, within, backgrounds = [], [], []
    for collection in collections:
        kinds: dict[int, list[Tensor]] = {}
        for recording, takes in collection:
            around = Foreground.of(recording)
            backgrounds.append(around.background[:1])
            for take in takes:
                rows = stretch(take.start, take.end, around.frame_rate, len(around.frames))
                mean = around.distinct[rows].mean(0)
                kinds.setdefault(take.kind, []).append(F.normalize(mean, dim=0))
                within.append(around.distinct[rows] - mean)
        between += [each - each.mean(0) for each in map(torch.stack, kinds.values())]
    parts = map(torch.cat, (between, within, backgrounds))
    scatters = torch.stack([rows.T @ rows / rows.square().sum() for rows in parts])
    variances, directions = torch.linalg.eigh(scatters[0] + scatters[1] + scatters[2] / 2)
    damping = 1 - (1 + variances / variances.mean()).rsqrt()
    directions = (directions * damping.clamp(min=0).sqrt())[:, -_RANK:]
    whitening = Whitening(recording.encoder, *directions.shape)
    whitening.directions = directions
    return whitening


def samples_of(some_tasks: Iterable[Task], whitening: Whitening | None) -> list[Sample]:
    foreground = cache(partial(Foreground.of, whitening=whitening))
    profile = cache(partial(Profile.of, whitening=whitening))
    samples = []
    for task in some_tasks:
        template = Template([*map(profile, task.query.like)], [*map(profile, task.query.unlike)])
        for recording, windows in task.answers:
            channels = template.channels(foreground(recording)).T.contiguous()
            edges = np.arange(len(channels))[:, None] / GRID_RATE
            inside = np.minimum(windows[:, 1], edges + 1 / GRID_RATE) - np.maximum(
                windows[:, 0], edges
            )
            truth = (GRID_RATE * inside.clip(min=0).sum(1)).clip(max=1)
            samples.append((channels, torch.from_numpy(truth).float()))
    return samples


def training_samples(collections: Sequence[Collection], whitening: Whitening) -> list[Sample]:
    rng, samples = np.random.default_rng(0), []
    for collection in collections:
        samples += samples_of(tasks(collection, TASKS, rng), whitening)
        samples += samples_of(tasks(as_other_encoder(collection, rng), TASKS // 2, rng), None)
    return samples


def train_matcher(samples: Sequence[Sample], schedule: Schedule = SCHEDULE) -> Matcher:
    torch.manual_seed(0)
    some = torch.cat([channels for channels, _ in samples[::10]])
    matcher = Matcher(some.shape[1])
    matcher.mean, matcher.deviation = some.mean(0), some.std(0) + 0.02

    def losses(rows: np.ndarray, _: Generator) -> dict[str, Tensor]:
        by_length: dict[int, list[Sample]] = {}
        for row in rows:
            by_length.setdefault(len(samples[row][1]), []).append(samples[row])
        total = torch.zeros(())
        for batch in by_length.values():
            channels, truth = map(torch.stack, zip(*batch, strict=True))
            total = total + _loss(matcher(channels), truth).sum()
        return {"loss": total / len(rows)}

    with TemporaryDirectory() as folder:
        fit(matcher, losses, len(samples), schedule, 0, Path(folder))
    return matcher


def _loss(logits: Tensor, truth: Tensor) -> Tensor:
    """[batch]. One false peak makes a false match, so the peaks count beside the steps."""
    steps = F.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(1)
    near = F.max_pool1d(truth, 7, 1, 3) > 0
    false_peak = logits.masked_fill(near, -30).amax(1)
    true_peak = logits.masked_fill(truth == 0, -30).amax(1)
    peaks = F.softplus(false_peak) + F.softplus(-true_peak) * truth.any(1)
    return steps + _PEAK_WEIGHT * peaks
