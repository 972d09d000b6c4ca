"""Ten-second mixtures as the frozen backbone's features, computed once for all epochs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import tqdm

from amr_core.core.spans import overlap
from amr_core.encoders.builtin.adapter import Adapter
from amr_core.encoders.builtin.backbones import SAMPLE_RATE, WINDOW, Backbone
from amr_core.runtime.files import replacing
from amr_core.runtime.threads import thread_map
from amr_core.training.soundscapes.bank import Clip, ClipBank
from amr_core.training.soundscapes.mixing import Mix, PlacedClip, cluttered, voice_over_bed

SHARD = 256
MOST_EVENTS = 12
STEPS_PER_DEVIATION = 21  # stored as int8: six deviations either side
PAUSE_TARGET = 0.3  # between the barks of one bout, so that curves show both barks and bout


@dataclass(frozen=True)
class Mixtures:
    shards: list[dict[str, Tensor]]

    def __len__(self) -> int:
        return sum(len(shard["clips"]) for shard in self.shards)

    def batch(self, indices: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """Features [n, frames, width], clips [n, events] or -1, presence [n, events, frames]."""
        features, clips, presence = (
            torch.stack([self.shards[index // SHARD][key][index % SHARD] for index in indices])
            for key in ("features", "clips", "presence")
        )
        return features, clips, presence.float()


def mixture(bank: ClipBank, rng: Generator) -> Mix:
    """A window as search meets it: one place, a cut between two, or a recording's padded end."""
    seconds, cut, kind = WINDOW / SAMPLE_RATE, rng.uniform(0.5, 9.5), rng.random()
    if kind < 0.2:
        return voice_over_bed(bank, seconds, rng)
    if kind < 0.76:
        return cluttered(bank, seconds, rng.choice(7, p=np.r_[2, 9, 18, 25, 22, 15, 9] / 100), rng)
    first = cluttered(bank, cut, int(rng.integers(1, 2 + int(cut / 3))), rng)
    if kind < 0.81:
        rest = Mix.silent(seconds - first.duration)
        return first.then(rest) if kind < 0.79 else rest.then(first)
    events = int(rng.integers(1, 5 - int(cut / 3)))
    return first.then(cluttered(bank, seconds - first.duration, events, rng))


def presence(event: PlacedClip, frames: int) -> np.ndarray:
    """How much of each frame the event fills, [frames]."""
    edges = np.linspace(0, WINDOW / SAMPLE_RATE, frames + 1)
    cells = np.stack([edges[:-1], edges[1:]], axis=1)
    pauses = np.stack([event.bursts[:-1, 1], event.bursts[1:, 0]], axis=1)
    pauses = pauses[pauses[:, 1] - pauses[:, 0] < 2]
    filled = overlap(cells, event.bursts).sum(1) + PAUSE_TARGET * overlap(cells, pauses).sum(1)
    return filled / edges[1]


def events(mixes: Sequence[Mix], clips: Sequence[Clip], frames: int) -> tuple[Tensor, Tensor]:
    """Each event's place in `clips` or -1, [n, events], and its presence, [n, events, frames]."""
    number = {clip: index for index, clip in enumerate(clips)}
    numbers = torch.full((len(mixes), MOST_EVENTS), -1)
    shares = torch.zeros(len(mixes), MOST_EVENTS, frames)
    for row, mix in enumerate(mixes):
        for slot, event in enumerate(mix.events[:MOST_EVENTS]):
            numbers[row, slot] = number[event.clip]
            shares[row, slot] = torch.from_numpy(presence(event, frames))
    return numbers, shares


@torch.no_grad()
def backbone_features(
    backbone: Backbone, mixes: list[Mix], device: torch.device
) -> Iterator[Tensor]:
    windows = torch.from_numpy(np.stack([mix.samples for mix in mixes]))
    for batch in windows.split(backbone.framing.batch):
        yield backbone(batch.to(device)).float()


def store_mixtures(
    bank: ClipBank, backbone: Backbone, adapter: Adapter, count: int, seed: int, folder: Path
) -> Mixtures:
    """Make the shards that `folder` lacks, and map them all from disk."""
    paths = [folder / f"{first // SHARD:04}.safetensors" for first in range(0, count, SHARD)]

    def write(index: int) -> None:
        rng = np.random.default_rng([seed, index])
        mixes = [mixture(bank, rng) for _ in range(min(SHARD, count - index * SHARD))]
        features = [
            (adapter.standardise(batch) * STEPS_PER_DEVIATION).round().to("cpu", torch.int8)
            for batch in backbone_features(backbone, mixes, adapter.mean.device)
        ]
        clips, shares = events(mixes, bank.clips, backbone.framing.frames)
        tensors = {"features": torch.cat(features), "clips": clips, "presence": shares.half()}
        with replacing(paths[index]) as scratch:
            save_file(tensors, scratch)

    missing = [index for index, path in enumerate(paths) if not path.exists()]
    written = thread_map(write, missing, adapter.mean.device)
    list(tqdm(written, "Encoding mixtures", len(missing), unit="shard", disable=None))
    return Mixtures([load_file(path) for path in paths])
