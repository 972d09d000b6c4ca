"""Training the timbre network, on mixtures that are made from spectrograms alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from amr_core.core.recording import BAND_CORNERS, BANDS, LEVEL_RATE
from amr_core.core.spans import Array
from amr_core.encoders.builtin.backbones import SAMPLE_RATE
from amr_core.evidence.timbre import FINE, TimbreNetwork
from amr_core.runtime.devices import CPU, autocast, fast_dtype
from amr_core.training.loop import Schedule, fit
from amr_core.training.matcher.birds import Species
from amr_core.training.matcher.soundscapes import FAMILIES
from amr_core.training.soundscapes.bank import Clip
from amr_core.training.soundscapes.mixing import room_tone
from amr_core.training.soundscapes.vocabulary import certain

_HOP = SAMPLE_RATE // LEVEL_RATE
_LONGEST = 8 * SAMPLE_RATE  # of a clip; its middle is kept
_SLOT = 22 * FINE  # steps of the spectrogram that hold one take
_SLOTS = 8  # in a mixture
_SHIFTS = np.linspace(-1.5, 1.5, 121)  # octaves
_SPECIES_SHARE = 0.02  # synthetic bird species, as a share of the clips
_TEMPERATURE = 0.1


class Spectra:
    """The clips' power spectrograms, end to end."""

    def __init__(self, sounds: list[Array]) -> None:
        taper, parts, self.loud = torch.hann_window(2 * _HOP), [], []
        for samples in sounds:
            first = max(0, len(samples) - _LONGEST) // 2
            kept = torch.from_numpy(samples[first : first + _LONGEST]).float()
            spectrum = torch.stft(kept, 2 * _HOP, _HOP, window=taper, return_complex=True).T
            power = spectrum.real.square() + spectrum.imag.square()
            levels = power.sum(1).numpy()
            self.loud.append(np.flatnonzero(levels >= levels.max() / 30))
            parts.append(power.bfloat16())
        self.power = torch.cat(parts)  # [steps, bins]
        self.lengths = np.array(list(map(len, parts)))
        self.firsts = np.cumsum(self.lengths) - self.lengths
        hertz = np.arange(_HOP + 1) * LEVEL_RATE / 2 * 2 ** _SHIFTS[:, None]
        filters = [np.interp(hertz, BAND_CORNERS[at : at + 3], [0, 1, 0]) for at in range(BANDS)]
        self.filters = torch.from_numpy(np.stack(filters, axis=2)).to(fast_dtype(CPU))

    def bands(self, rows: NDArray, steps: NDArray, octaves: Array) -> Tensor:
        """Power [rows, steps, BANDS] at these steps of these clips, with their pitch shifted."""
        steps = steps.astype(int) % self.lengths[rows, None] + self.firsts[rows, None]
        shifts = np.abs(octaves[:, None] - _SHIFTS).argmin(1)
        power = F.embedding(torch.from_numpy(steps), self.power).to(self.filters.dtype)
        return (power @ self.filters[shifts]).float()


@dataclass(frozen=True)
class Batch:
    bands: Tensor  # [mixtures, steps, FINE, BANDS], in dB
    floor: Tensor  # [mixtures, steps, BANDS]
    inside: Tensor  # [takes, steps of a slot]: the share of each step that the take holds
    kinds: Tensor  # [takes]
    sources: Tensor  # [takes, 2]: the kind, and the source within it


class Mixer:
    """Draws four takes of each kind of sound, two from each of two sources.

    Many kinds are changed in pitch, tempo or direction, which makes a new kind.
    """

    def __init__(self, clips: list[Clip], rng: Generator) -> None:
        events = [clip for clip in clips if not clip.background]
        sounds = [clip.samples for clip in events]
        kinds: dict[object, dict[object, list[int]]] = {}
        for row, clip in enumerate(events):
            source = (clip.source or row, clip.texts)
            kinds.setdefault(clip.sounds or source, {}).setdefault(source, []).append(row)
        self.kinds = [list(sources.values()) for sources in kinds.values()]
        odds = [min(len(sources), 60) ** 0.8 for sources in self.kinds]
        for _ in range(round(_SPECIES_SHARE * len(events))):
            species = Species.draw(rng)
            self.kinds.append([[len(sounds)], [len(sounds) + 1]])
            sounds += [np.pad(species.sing(rng), (0, _HOP)) for _ in range(2)]
            odds.append(1.2)
        # Each batch favours one family, so that it holds sounds that are hard to tell apart.
        named = [certain(events[sources[0][0]].sounds) for sources in self.kinds[: len(kinds)]]
        self.odds = np.tile(odds, (len(FAMILIES), 1))
        self.odds[:, : len(kinds)] *= [[5 if x & f else 1 for x in named] for f in FAMILIES]
        self.odds /= self.odds.sum(1, keepdims=True)
        behind = [clip.samples for clip in clips if clip.background]
        behind += [room_tone(_LONGEST, rng) for _ in range(len(behind) // 2 + 1)]
        self.backgrounds = len(sounds) + np.arange(len(behind))
        self.spectra = Spectra(sounds + behind)

    def batch(self, count: int, rng: Generator) -> Batch:
        """Of `count` kinds; `count` is even."""
        chosen = rng.choice(len(self.kinds), count, p=rng.choice(self.odds))
        is_changed = rng.random(count) < 0.4
        rows, sources = [], []
        for kind in chosen:
            for place in rng.integers(len(self.kinds[kind]), size=2):
                clips = self.kinds[kind][place]
                rows += [clips[at] for at in rng.integers(len(clips), size=2)]
                sources += 2 * [clips[0]]
        kinds = np.where(is_changed, -1 - np.arange(count), chosen).repeat(4)
        octaves = (is_changed * rng.choice([-1, 1], count) * rng.uniform(0.4, 1.2, count)).repeat(4)
        tempo = (2 ** (is_changed * rng.normal(0, 0.5, count))).repeat(4)
        backwards = (is_changed & (rng.random(count) < 0.25)).repeat(4)
        octaves += rng.normal(0, 0.1, 2 * count).repeat(2)  # each source has its pitch and tempo
        tempo *= 2 ** rng.normal(0, 0.15, 2 * count).repeat(2)
        order = rng.permutation(4 * count)
        power, inside = self._takes(
            np.array(rows)[order], octaves[order], tempo[order], backwards[order], rng
        )
        bands = self._mixed(power, rng)
        levels = bands.mean(2)
        quiet = levels[:, ::2].kthvalue(levels.shape[1] // 10, dim=1, keepdim=True).values
        # A clip that is cut tightly gives a floor that is too high, and a steady one too low.
        errors = rng.choice([0, 0, 0, 0, 0, 2, 6, -12], (len(quiet), 1, 1))
        quiet = quiet + torch.from_numpy(errors)
        floor = torch.maximum(quiet, levels.amax((1, 2), keepdim=True) - 50).expand_as(levels)
        labels = (torch.from_numpy(each[order]) for each in (kinds, np.c_[kinds, sources]))
        return Batch(bands, floor, inside.unflatten(1, (-1, FINE)).mean(2), *labels)

    def _takes(
        self, rows: NDArray, octaves: Array, tempo: Array, backwards: NDArray, rng: Generator
    ) -> tuple[Tensor, Tensor]:
        """Power [takes, _SLOT, BANDS] that peaks at 1, and where each take lies [takes, _SLOT]."""
        count, spectra = len(rows), self.spectra
        tempo = tempo * 2 ** rng.normal(0, 0.12, count)
        length = np.minimum(rng.uniform(0.4, 0.9, count) * _SLOT, spectra.lengths[rows] / tempo)
        loud = np.array([spectra.loud[row][rng.integers(len(spectra.loud[row]))] for row in rows])
        spare = spectra.lengths[rows] - length * tempo
        first = (loud - rng.uniform(0.1, 0.7, count) * length * tempo).clip(0, spare.clip(min=0))
        times = np.arange(_SLOT) - (rng.random(count) * (0.9 * _SLOT - length)).astype(int)[:, None]
        within = torch.from_numpy((times >= 0) & (times < length[:, None]))
        times = np.where(backwards[:, None], np.ceil(length[:, None]) - 1 - times, times)
        steps = first[:, None] + times * tempo[:, None]
        power = spectra.bands(rows, steps, octaves + rng.normal(0, 0.08, count))
        power = power * within[..., None] * _colours(count, rng) + 1e-12

        decay = torch.from_numpy(np.exp(-14 / LEVEL_RATE / rng.uniform(0.1, 0.9, (count, 1))))
        wet = torch.from_numpy(rng.uniform(0, 1.5, (count, 1)) * (rng.random((count, 1)) < 0.4))
        response = (wet * (1 - decay) * decay ** torch.arange(_SLOT)).float()
        echoes = F.pad(response, (_SLOT, 0)).unfold(1, _SLOT, 1)[:, :_SLOT].flip(2)
        power = power + echoes @ power

        levels = power.sum(2)
        peak = levels.amax(1, keepdim=True)
        audible = levels > peak / 300
        inside = (audible.cumsum(1) > 0) & (audible.flip(1).cumsum(1).flip(1) > 0)
        return power / peak[..., None], inside.float()

    def _mixed(self, power: Tensor, rng: Generator) -> Tensor:
        """The takes in a row over a background, some with a fainter sound on top. In dB."""
        count = len(power)
        overlapping = _gains(rng.uniform(-25, -8, count)) * _gains(
            -99.0 * (rng.random(count) < 0.8)
        )
        power = (power + overlapping * power.roll(11, 0)) * _gains(rng.uniform(-12, 0, count))
        count //= _SLOTS
        steps = rng.integers(400, size=(count, 1)) + np.arange(_SLOTS * _SLOT)
        behind = self.spectra.bands(
            rng.choice(self.backgrounds, count), steps, rng.normal(0, 0.3, count)
        )
        behind = behind * _colours(count, rng) + 1e-12
        behind *= _gains(rng.uniform(-50, -12, count)) / behind.sum(2, True).mean(1, True)
        mixed = power.view(count, -1, BANDS) + behind + 1e-10
        return 10 * mixed.log10().unflatten(1, (-1, FINE))


def _gains(decibels: Array) -> Tensor:
    return torch.from_numpy(10 ** (decibels / 10)).float()[:, None, None]


def _colours(count: int, rng: Generator) -> Tensor:
    """[count, 1, BANDS]: smooth frequency responses, a few of them narrow."""
    decibels = rng.normal(0, 3, (count, 8)) + rng.normal(0, 3, (count, 1)) * np.linspace(-1, 1, 8)
    decibels[:, [0, -1]] -= rng.uniform(0, 25, (count, 2)) * (rng.random((count, 2)) < 0.15)
    knots = torch.from_numpy(decibels).float()[:, None]
    return 10 ** (F.interpolate(knots, BANDS, mode="linear", align_corners=True) / 10)


def train_timbre(clips: list[Clip], schedule: Schedule, folder: Path) -> TimbreNetwork:
    """Half of a vector learns the kind of sound, and half its source. A batch counts kinds."""
    torch.manual_seed(0)
    network, mixer = TimbreNetwork(), Mixer(clips, np.random.default_rng(0))

    def losses(_: np.ndarray, rng: Generator) -> dict[str, Tensor]:
        batch = mixer.batch(schedule.batch, rng)
        with autocast(CPU):
            vectors = network(batch.bands, batch.floor)
        sums = (vectors.float().view(*batch.inside.shape, -1) * batch.inside[..., None]).sum(1)
        kind, source = sums.chunk(2, dim=1)
        return {
            "kind": _contrastive(kind, batch.kinds[:, None]),
            "source": _contrastive(source, batch.sources),
            # Neither half may outweigh the other in a cosine.
            "balance": 0.1 * (kind.norm(dim=1) / source.norm(dim=1)).log().square().mean(),
        }

    fit(network, losses, len(clips), schedule, 0, folder)
    return network


def _contrastive(vectors: Tensor, labels: Tensor) -> Tensor:
    """The supervised contrastive loss. Takes belong together if their rows of labels agree."""
    vectors, itself = F.normalize(vectors, dim=1), torch.eye(len(vectors), dtype=torch.bool)
    scores = (vectors @ vectors.T / _TEMPERATURE).masked_fill(itself, -1e4).log_softmax(1)
    same = (labels[:, None] == labels).all(2) & ~itself
    return -((scores * same).sum(1) / same.sum(1)).mean()
