"""How much each step of a recording is like a query's examples.

Frames know what kind of sound it is, timbre vectors what it sounds like, and patches of the
spectrogram tell fine differences within a kind. Every channel is a cosine or a ratio, so that it
carries over between encoders.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from amr_core.core.curves import resample
from amr_core.core.recording import BAND_CORNERS, GRID_RATE
from amr_core.evidence.foreground import Embedding, Foreground, activity_of
from amr_core.evidence.timbre import FINE
from amr_core.query.examples import Example, ExampleQuery

_SHORT, _LONG = 3, 11  # steps of a patch; a short one keeps the spectrogram's finer steps
_SHIFTS = torch.tensor([-2, 0, 2])  # fine steps, so that a short patch fits between the grid's
_MOST_PATCHES = 30  # of each length, over all examples
_ACTIVE = 0.3  # of an example's highest activity
_STANDS_OUT_DB = 12
_COVER = 21  # steps within which all of an example's patches should be found


@dataclass(frozen=True, eq=False)
class Profile:
    """What is compared of one example."""

    frame: Tensor  # [width], unit length: the mean of its frames
    distinct: Tensor  # [width], the same without its background
    timbre: Tensor  # [width], unit length
    short: Tensor  # [anchors, shifts, BANDS, fine steps]: the spectrogram there
    long: Tensor  # [anchors, BANDS, steps]
    shape: Tensor  # [BANDS]: its mean spectrum
    in_range: Tensor  # [BANDS]: 1 within its frequency range
    snr: Tensor  # [BANDS]: how far it stands out within that range, in dB
    log_seconds: Tensor
    figures: Tensor  # facts that tell which evidence to trust

    @classmethod
    def of(cls, example: Example, embedding: Embedding) -> "Profile":
        within = _bands_within(example)
        within |= ~within.any()
        around = Foreground.of(example.excerpt, embedding, in_range=within)
        if around.snr.max() < _STANDS_OUT_DB:  # such as a clip of a machine that runs throughout
            around = Foreground.of(example.excerpt, embedding, steady=True, in_range=within)
        in_range = within.float()
        activity = activity_of(around.snr * in_range)
        times = example.start - example.offset, example.end - example.offset
        steps = stretch(*times, GRID_RATE, len(activity))
        # A clip or a loose selection may begin and end with nothing but background.
        active = steps[activity[steps] >= _ACTIVE * activity[steps].max()]
        steps = torch.arange(int(active[0]), int(active[-1]) + 1)
        times = int(steps[0]) / GRID_RATE, int(steps[-1] + 1) / GRID_RATE
        rows = stretch(*times, around.frame_rate, len(around.distinct))
        snr, activity = around.snr[steps] * in_range, activity[steps]
        at_frames = ((rows + 0.5) * GRID_RATE / around.frame_rate).long().clamp(steps[0], steps[-1])
        weights = activity[at_frames - steps[0]]
        frames = F.normalize(torch.from_numpy(example.excerpt.frames)[rows].float(), dim=1)
        frame, distinct = (
            F.normalize(weights @ frames, dim=0),
            weights @ around.distinct[rows].float(),
        )
        background = F.normalize(around.background[around.block[rows[0]]], dim=0)
        timbre = around.timbre[steps].float()

        peaks, places = F.max_pool1d(activity[None], 2, ceil_mode=True, return_indices=True)
        peaks, order = peaks[0].sort(descending=True, stable=True)
        anchors = steps[places[0, order[peaks >= 0.4 * peaks[0]][:_MOST_PATCHES]]]
        fine = _patches(F.pad(around.spectrum.float(), (0, 0, FINE, FINE)), _SHORT * FINE)
        strength = snr.square().mean(0).sqrt()
        figures = [
            strength.max() / 20,
            strength.mean() / (strength.max() + 1e-3),
            activity.std(correction=0) / activity.mean(),
            (snr.sum() + 1) / (around.snr[steps].sum() + 1),
            in_range.mean(),
            frame @ background,
            distinct.norm() / weights.sum(),
            timbre.sum(0).norm() / timbre.norm(dim=1).sum(),
        ]
        return cls(
            *(frame, F.normalize(distinct, dim=0), F.normalize(timbre.sum(0), dim=0)),
            short=fine[(FINE * anchors + FINE + FINE // 2)[:, None] + _SHIFTS],
            long=_patches(around.coarse, _LONG)[anchors],
            shape=F.normalize(activity @ around.coarse[steps] * in_range, dim=0),
            in_range=in_range,
            snr=strength,
            log_seconds=torch.tensor(times[1] - times[0]).clamp(max=12).log(),
            figures=torch.tensor(list(map(float, figures))),
        )


def example_notices(query: ExampleQuery) -> tuple[str, ...]:
    if all(_bands_within(example).any() for example in query.examples):
        return ()
    return ("A frequency range was ignored: the spectrogram runs from 40 Hz to 7.6 kHz.",)


def _bands_within(example: Example) -> Tensor:
    """[BANDS]: whether each reaches into the example's frequency range."""
    low, high = example.frequencies or (0, np.inf)
    edges = np.r_[BAND_CORNERS[0], (BAND_CORNERS[1:-2] + BAND_CORNERS[2:-1]) / 2, BAND_CORNERS[-1]]
    return torch.from_numpy((edges[1:] > low) & (edges[:-1] < high))


class Directions:
    """The examples as unit vectors [examples, width] of one space; the first `count` are `like`."""

    def __init__(self, each: Tensor, count: int) -> None:
        # Ridge regression towards the examples, and away from the other sounds.
        gram = each @ each.T
        targets = (torch.arange(len(gram)) < count).float()
        shares = torch.linalg.solve(gram + 0.5 * torch.eye(len(gram)), targets)
        overall = F.normalize(torch.stack([targets, shares]) @ each, dim=1)
        self.directions, self.count = torch.cat([overall, each]), count
        agreement = (gram[:count, :count].sum() - count) / max(count * (count - 1), 1)
        confusion = gram[:count, count:].max() if len(each) > count else 0
        self.figures = [float(agreement), float(confusion)]

    def cosines(self, vectors: Tensor) -> list[Tensor]:
        """Of unit vectors [n, width], with the mean, the regression and the nearest example."""
        cosines = self.directions @ vectors.T
        return [*cosines[:2], *_nearest(cosines[2:], self.count)]


class Template:
    """All of a query's examples, ready to be compared with any recording."""

    def __init__(self, like: Sequence[Profile], unlike: Sequence[Profile] = ()) -> None:
        everyone = [*like, *unlike]
        self.count = len(like)
        self.in_range = _mean(like, "in_range").sqrt()
        # Bands count by how far the examples stand out in them.
        snr = F.avg_pool1d(_mean(like, "snr")[None], 3, 1, 1, count_include_pad=False)[0]
        self.weights = ((snr / (snr.max() + 1e-3)).square() + 0.02) * self.in_range

        self.frame = F.normalize(_mean(like, "frame"), dim=0)
        self.frames = Directions(_stack(everyone, "distinct"), self.count)
        self.timbre = Directions(_stack(everyone, "timbre"), self.count)
        self.shapes = _standardised(_stack(everyone, "shape")[..., None], self.in_range)
        # For like and then unlike: [2, anchors, shifts, size], without the mean or each band's.
        self.short = [
            torch.stack(
                [_standardised(patches, self.weights, by_band) for by_band in (False, True)]
            )
            for patches in (_shared(side, "short") for side in (like, unlike) if side)
        ]
        self.long = _standardised(_shared(like, "long"), self.weights)

        log_seconds = _stack(like, "log_seconds")
        self.log_seconds = log_seconds.mean()
        figures = [float(self.log_seconds), float(log_seconds.std(correction=0)), 1 / self.count]
        figures += [self.count == 1, bool(unlike), *self.frames.figures, *self.timbre.figures]
        self._figures = torch.cat([_mean(like, "figures"), torch.tensor(figures)])

    def figures(self, around: Foreground) -> Tensor:
        """Facts about the examples and the encoder, which tell what evidence to trust."""
        return torch.cat([self._figures, torch.tensor([around.frame_rate < 6, around.is_whitened])])

    def channels(self, around: Foreground) -> Tensor:
        """[steps, channels]."""
        steps, timbre = len(around.snr), around.timbre.float()
        length = timbre.norm(dim=1) + 1e-3
        by_frames = resample(self._by_frames(around).numpy(), around.frame_rate, steps)
        rows = [
            *torch.from_numpy(by_frames),
            *(dots / length for dots in self.timbre.cosines(timbre)),
            length.log(),
            *self._by_spectrogram(around),
        ]
        return torch.cat([torch.stack(rows, 1), self.figures(around).expand(steps, -1)], dim=1)

    def _by_frames(self, around: Foreground) -> Tensor:
        background = F.normalize(around.background, dim=1)
        by_block = around.mean @ self.frame, background @ self.frame, around.mean.norm(dim=1)
        cosines = self.frames.cosines(around.distinct.float())
        return torch.stack([*cosines, *(each[around.block] for each in by_block)])

    def _by_spectrogram(self, around: Foreground) -> list[Tensor]:
        root, coarse = self.weights.sqrt(), around.coarse
        noise = 0.01 * (around.floor.square() @ self.weights)  # keeps empty patches at 0

        def correlations(patches: Tensor, templates: Tensor, by_band: bool = False) -> Tensor:
            """[steps, BANDS, length] and [..., BANDS * length] to [..., steps]."""
            length, sums = patches.shape[-1], patches.sum(2)
            means = (
                sums.square().sum(1) if by_band else (sums @ root).square() / root.square().sum()
            )
            flat = patches.flatten(1)
            variance = (flat.norm(dim=1).square() - means / length).clamp(min=0)
            return templates @ flat.T / (variance + length * noise).sqrt()

        def best_and_cover(found: Tensor) -> list[Tensor]:
            """Of [anchors, steps]: the best, and how well all are found nearby."""
            return [found.amax(0), F.max_pool1d(found, _COVER, 1, _COVER // 2).mean(0)]

        short = _patches(around.spectrum * root, _SHORT * FINE)[FINE // 2 :: FINE].contiguous()
        rows = []
        for by_band in (False, True):
            like, *unlike = (
                correlations(short, side[int(by_band)], by_band).amax(1) for side in self.short
            )
            rows += best_and_cover(like)
            rows.append(rows[-2] - unlike[0].amax(0) if unlike else torch.zeros(len(short)))
        rows += best_and_cover(correlations(_patches(coarse * root, _LONG).contiguous(), self.long))
        shape = F.avg_pool1d((coarse + 0.01 * around.floor).T, 5, 1, 2).T[..., None]
        rows += _nearest(self.shapes @ _standardised(shape, self.in_range).T, self.count)
        for weights in (self.weights, self.in_range):
            rows.append((around.snr @ weights / weights.sum() / 5).log1p())
        return rows


def _nearest(cosines: Tensor, count: int) -> list[Tensor]:
    """Of [examples, n]: the best of `like`, and its lead over the best of `unlike`."""
    like, unlike = cosines[:count].amax(0), cosines[count:]
    return [like, like - unlike.amax(0) if len(unlike) else torch.zeros_like(like)]


def stretch(start: float, end: float, rate: float, size: int) -> Tensor:
    """The indices between two times; at least one."""
    first = min(int(start * rate + 0.3), size - 1)
    return torch.arange(first, min(max(ceil(end * rate - 0.3), first + 1), size))


def _patches(spectrum: Tensor, length: int) -> Tensor:
    """[steps, BANDS] to the patch around each step, [steps, BANDS, length]. `length` is odd."""
    return F.pad(spectrum, (0, 0, length // 2, length // 2)).unfold(0, length, 1)


def _standardised(patches: Tensor, weights: Tensor, by_band: bool = False) -> Tensor:
    """[..., BANDS, length] to weighted unit vectors without their mean, or without each band's."""
    means = patches.mean(-1, keepdim=True)
    if not by_band:
        means = (weights / weights.sum() @ means)[..., None]
    return F.normalize(((patches - means) * weights.sqrt()[:, None]).flatten(-2), dim=-1)


def _stack(profiles: Sequence[Profile], name: str) -> Tensor:
    return torch.stack([getattr(profile, name) for profile in profiles])


def _mean(profiles: Sequence[Profile], name: str) -> Tensor:
    return _stack(profiles, name).mean(0)


def _shared(profiles: Sequence[Profile], name: str) -> Tensor:
    """The loudest anchors of each example, in equal numbers."""
    count = max(1, _MOST_PATCHES // len(profiles))
    return torch.cat([getattr(profile, name)[:count] for profile in profiles])
