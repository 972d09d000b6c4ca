"""The matcher: a small network that turns likeness to examples into a relevance curve."""

from collections.abc import Callable
from functools import cache
from math import ceil
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.core.curves import grid_steps, maxima_between
from amr_core.core.errors import AmrError
from amr_core.core.recording import GRID_RATE, Recording
from amr_core.core.spans import Array
from amr_core.evidence.foreground import Foreground
from amr_core.evidence.likeness import COSINE, LIKENESS_VERSION, Profile, Template
from amr_core.evidence.relevance import HIGHEST, LOWEST
from amr_core.evidence.silence import is_digital_silence
from amr_core.evidence.whitening import shipped_whitening
from amr_core.query.examples import Example, ExampleQuery
from amr_core.runtime.files import WEIGHTS
from amr_core.runtime.threads import thread_map
from amr_core.runtime.weights import load_weights

MATCHER = "matcher.safetensors"
_CHUNK, _MARGIN = 600, 25  # seconds; the margin holds all that a step's logit depends on
_AROUND = 19  # seconds that a step is compared with
_PRIOR = -1.0  # logits; a sound is rarer in users' recordings than in the matcher's training
_GAIN = 2.0  # the heads learnt on the curves of words, which are this much steeper
_WORDS_WEIGHT = 0.6

_templates: WeakKeyDictionary[ExampleQuery, Template] = WeakKeyDictionary()


class Matcher(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int, width: int = 32, likeness: int = LIKENESS_VERSION) -> None:
        super().__init__()
        if likeness != LIKENESS_VERSION:
            raise AmrError("The matcher's weights belong to another release; install it again.")
        self.config = {"channels": channels, "width": width, "likeness": likeness}
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("deviation", torch.ones(channels))
        self.first = nn.Sequential(nn.Linear(channels, 48), nn.ReLU(), nn.Linear(48, width))
        self.local = nn.ModuleList(nn.Linear(3 * width, width) for _ in range(3))
        self.around = nn.Linear(2 * width, width)
        self.last = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, channels: Tensor) -> Tensor:
        """[batch, steps, channels] to logits [batch, steps]."""
        x, steps = self.first((channels - self.mean) / self.deviation), channels.shape[1]
        for layer, reach in zip(self.local, (1, 3, 8), strict=True):
            padded = F.pad(x, (0, 0, reach, reach))
            x = x + layer(torch.cat([padded[:, :steps], x, padded[:, -steps:]], dim=2)).relu()
        seconds = F.pad(x, (0, 0, 0, -steps % GRID_RATE)).unflatten(1, (-1, GRID_RATE)).mean(2).mT
        top = F.max_pool1d(seconds, _AROUND, 1, _AROUND // 2)
        mean = F.avg_pool1d(seconds, _AROUND, 1, _AROUND // 2, count_include_pad=False)
        around = self.around(torch.cat([top, mean], dim=1).mT)
        return self.last(x + around.repeat_interleave(GRID_RATE, 1)[:, :steps])[..., 0] - 3


@cache
def shipped_matcher() -> Matcher:
    return load_weights(WEIGHTS / MATCHER, "matcher", Matcher)


def example_logits(
    recording: Recording, query: ExampleQuery, words: Callable[[Recording], Array] | None = None
) -> Array:
    """[steps]. `words` gives the curve of the query's words on any recording, if it has words."""
    if not words:
        logits = _logits(recording, query)
    elif query.like:
        # Words count as far as the encoder finds them true of the examples themselves.
        trust = expit(np.median([_peak(words(each.excerpt), each) for each in query.like[:5]]))
        logits = _logits(recording, query) + trust * _WORDS_WEIGHT * words(recording).clip(-8, 4)
    elif query.unlike:
        logits = np.minimum(words(recording), -_logits(recording, query))
    else:
        logits = words(recording)
    logits[is_digital_silence(recording)] = LOWEST
    return logits.clip(LOWEST, HIGHEST).astype(np.float32)


def _peak(curve: Array, example: Example) -> float:
    start, end = np.array([[example.start], [example.end]]) - example.offset
    return float(maxima_between(curve, start, end)[0])


@torch.inference_mode()
def _logits(recording: Recording, query: ExampleQuery) -> Array:
    """For `like`; for `unlike` if that is all there is."""
    matcher, whitening = shipped_matcher(), shipped_whitening(recording.encoder)
    if (template := _templates.get(query)) is None:
        sides = filter(None, (query.like, query.unlike))
        profiles = ([Profile.of(example, whitening) for example in side] for side in sides)
        template = _templates[query] = Template(*profiles)

    @torch.inference_mode()
    def chunk(start: int) -> Array:
        first = max(0, start - _MARGIN)
        around = Foreground.of(recording.excerpt(first, start + _CHUNK + _MARGIN), whitening)
        channels = template.channels(around)
        # No two takes in its training were the same, so the matcher underrates an exact repeat.
        repeat = 20 * (channels[COSINE] - 0.9).clamp(min=0)
        logits = (matcher(channels.T[None])[0] + repeat).numpy()
        return logits[(start - first) * GRID_RATE :][: _CHUNK * GRID_RATE]

    starts = range(0, ceil(recording.duration), _CHUNK)
    logits = np.concatenate(list(thread_map(chunk, starts)))[: grid_steps(recording.duration)]
    return _GAIN * (logits + _PRIOR)
