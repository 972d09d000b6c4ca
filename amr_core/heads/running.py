"""Running many heads over a recording."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import islice
from threading import Lock

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call, stack_module_state

from amr_core.core.curves import grid_steps, resample
from amr_core.core.spans import Array
from amr_core.heads.config import HeadConfig
from amr_core.heads.inputs import HeadInput, collate, on_device
from amr_core.heads.model import QDDETR, Batch, Output
from amr_core.heads.windows import join_curves, join_spans, plan
from amr_core.runtime.devices import fast_dtype
from amr_core.runtime.fast_layers import freeze
from amr_core.runtime.threads import thread_map

TOKENS_PER_PASS = {"cpu": 2048}  # what fits its caches
TOKENS_PER_PASS_ELSEWHERE = 16384


@dataclass(frozen=True, eq=False)
class Answer:
    spans: Array  # [n, 3], in seconds
    saliency: Array  # [steps] at GRID_RATE, 0 to 1


class HeadGroup:
    """Heads of one configuration. They share their input, and on a GPU they run as one pass."""

    def __init__(
        self, heads: Mapping[str, QDDETR], device: torch.device, stacked: bool | None = None
    ) -> None:
        self.names = list(heads)
        self.device, self.dtype = device, fast_dtype(device)
        self.heads = [
            deepcopy(head).requires_grad_(False).to(device, self.dtype) for head in heads.values()
        ]
        self.config: HeadConfig = self.heads[0].config
        # A GPU waits on kernel launches, which stacking shares; a CPU only loses its caches.
        if device.type != "cpu" if stacked is None else stacked:
            self._lock = Lock()
            weights, _ = stack_module_state(list(self.heads))
            self._passes = [partial(torch.vmap(self._with_weights, in_dims=(0, None)), weights)]
        else:
            for head in self.heads:
                freeze(head, spare=[head.frame_saliency])
            self._passes = [partial(_alone, head) for head in self.heads]

    def __call__(self, inputs: Sequence[HeadInput], duration: float) -> list[dict[str, Answer]]:
        """Each head's answer to each of several queries on one recording."""
        config = self.config
        windows = plan(len(inputs[0].audio), config.window)
        tokens = TOKENS_PER_PASS.get(self.device.type, TOKENS_PER_PASS_ELSEWHERE)
        size = max(1, tokens * config.patch // config.window)
        cuts = (given.window(window) for given in inputs for window in windows)
        batches = (
            on_device(collate(batch, config), self.device, self.dtype)
            for batch in iter(lambda: list(islice(cuts, size)), [])
        )
        jobs = (partial(own, batch) for batch in batches for own in self._passes)
        outputs, count = list(thread_map(_run, jobs, self.device)), len(self._passes)
        # [inputs, heads, windows, ...]
        spans, curves = (
            np.concatenate([np.concatenate(parts[first::count], 1) for first in range(count)])
            .reshape(len(self.heads), len(inputs), len(windows), *parts[0].shape[2:])
            .swapaxes(0, 1)
            for parts in zip(*outputs, strict=True)
        )
        return [
            {
                name: assemble(spans[row, head], curves[row, head], windows, config, duration)
                for head, name in enumerate(self.names)
            }
            for row in range(len(inputs))
        ]

    def _with_weights(self, weights: dict[str, Tensor], batch: Batch) -> tuple[Tensor, Tensor]:
        with self._lock:  # the call lends the first head these weights for as long as it runs
            return probabilities(functional_call(self.heads[0], weights, (batch,)))


def _alone(head: QDDETR, batch: Batch) -> tuple[Tensor, Tensor]:
    spans, curves = probabilities(head(batch))
    return spans[None], curves[None]


@torch.inference_mode()
def _run(job: Callable[[], tuple[Tensor, Tensor]]) -> list[Array]:
    return [part.cpu().numpy() for part in job()]


def probabilities(output: Output) -> tuple[Tensor, Tensor]:
    """The last layer's spans [windows, slots, 3], and saliency [windows, steps]."""
    spans = torch.cat([output.spans[-1], output.logits[-1].sigmoid()[..., None]], dim=-1)
    return spans, output.saliency.sigmoid()


def assemble(
    spans: Array, curves: Array, windows: list[slice], config: HeadConfig, duration: float
) -> Answer:
    """One head's output for every window, as an answer for the recording."""
    bounds = np.array([[window.start, window.stop] for window in windows])[:, :, None, None]
    placed = spans.astype(float)
    placed[..., :2] = np.clip(
        placed[..., :2] * config.patch + bounds[:, 0], bounds[:, 0], bounds[:, 1]
    )
    joined = join_spans(list(placed), windows) / np.array([config.rate, config.rate, 1])
    return Answer(
        joined, resample(join_curves(list(curves), windows), config.rate, grid_steps(duration))
    )


def group_heads(heads: Mapping[str, QDDETR], device: torch.device) -> list[HeadGroup]:
    configs = dict.fromkeys(head.config for head in heads.values())
    return [
        HeadGroup({name: head for name, head in heads.items() if head.config == config}, device)
        for config in configs
    ]
