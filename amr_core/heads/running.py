"""Running many heads over a recording."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import islice
from math import ceil

import numpy as np
import torch
from torch import Tensor

from amr_core.core.curves import grid_steps, resample
from amr_core.core.spans import Array
from amr_core.heads.config import HeadConfig
from amr_core.heads.inputs import HeadInput, collate, on_device
from amr_core.heads.model import QDDETR, Batch, Output
from amr_core.heads.windows import join_curves, join_spans, plan
from amr_core.runtime.devices import fast_dtype
from amr_core.runtime.digests import text_digest
from amr_core.runtime.fast_layers import freeze
from amr_core.runtime.threads import thread_map
from amr_core.runtime.verification import verified

# Tokens times width, in one pass. More would outgrow a CPU's caches.
CPU_VALUES = 2**19
GPU_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class Answer:
    spans: Array  # [n, 3], in seconds
    saliency: Array  # [steps] at GRID_RATE, 0 to 1


class HeadGroup:
    """Heads of one configuration, which share their input."""

    name = "the heads"

    def __init__(
        self, heads: Mapping[str, QDDETR], device: torch.device, dtype: torch.dtype | None = None
    ) -> None:
        self.names = list(heads)
        self.device, self.dtype = device, dtype or fast_dtype(device)
        self.heads = [deepcopy(head) for head in heads.values()]
        self.config: HeadConfig = self.heads[0].config
        # A trained token tells one set of weights from another as well as all the rest would.
        self.identity = text_digest(self.config, [h.global_token.tolist() for h in self.heads])
        for head in self.heads:
            freeze(head, device, self.dtype, unpacked=[head.frame_saliency])

    def __call__(self, inputs: Sequence[HeadInput], duration: float) -> list[dict[str, Answer]]:
        """Each head's answer to each of several queries on one recording."""
        config, count = self.config, len(self.heads)
        windows = plan(len(inputs[0].audio), config.window)
        values = CPU_VALUES if self.device.type == "cpu" else GPU_VALUES
        most = max(1, values * config.patch // (config.window * config.width))
        total = len(inputs) * len(windows)
        size = ceil(total / ceil(total / most))  # equal passes keep all cores busy to the end
        pieces = (given.window(window) for given in inputs for window in windows)
        batches = (collate(batch, config) for batch in iter(lambda: list(islice(pieces, size)), []))
        jobs = ((head, batch) for batch in batches for head in self.heads)
        outputs = list(thread_map(self._run, jobs, self.device))
        # [heads, inputs, windows, ...]
        spans, curves = (
            np.stack([np.concatenate(parts[head::count]) for head in range(count)]).reshape(
                count, len(inputs), len(windows), *parts[0].shape[1:]
            )
            for parts in zip(*outputs, strict=True)
        )
        return [
            {
                name: assemble(spans[head, row], curves[head, row], windows, config, duration)
                for head, name in enumerate(self.names)
            }
            for row in range(len(inputs))
        ]

    @torch.inference_mode()
    def _run(self, job: tuple[QDDETR, Batch]) -> list[Array]:
        head, batch = job
        output = head(on_device(batch, self.device, self.dtype))
        return [part.cpu().numpy() for part in probabilities(output)]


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
    joined = join_spans(placed.tolist(), windows) / np.array([config.rate, config.rate, 1])
    return Answer(
        joined, resample(join_curves(list(curves), windows), config.rate, grid_steps(duration))
    )


def group_heads(
    heads: Mapping[str, QDDETR], device: torch.device, dtype: torch.dtype | None = None
) -> list[HeadGroup]:
    """A group for each configuration, on the fastest path that gives right results here."""
    groups: dict[HeadConfig, dict[str, QDDETR]] = {}
    for name, head in heads.items():
        groups.setdefault(head.config, {})[name] = head
    return [
        verified(partial(HeadGroup, group), _sample_saliency, device, dtype or fast_dtype(device))
        for group in groups.values()
    ]


@torch.inference_mode()
def _sample_saliency(group: HeadGroup) -> list[Tensor]:
    """Each head's logits for a full and a padded window of noise."""
    config, rng = group.config, np.random.default_rng(0)

    def noise(*shape: int) -> Array:
        return rng.random(shape, np.float32)

    windows = [
        (noise(steps, config.audio_width), noise(words, config.text_width))
        for steps, words in ((config.window, 3), (config.window // 2 + 1, 2))
    ]
    batch = on_device(collate(windows, config), group.device, group.dtype)
    return [head(batch).saliency.cpu() for head in group.heads]
