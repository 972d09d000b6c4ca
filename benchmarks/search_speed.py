"""Heads, queries and long recordings, each beside its yardstick in the same run."""

import resource
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import soundfile
import torch

from amr_core import Retriever
from amr_core.audio.decoding import read_audio
from amr_core.heads.config import HeadConfig
from amr_core.heads.inputs import HeadInput, collate, on_device
from amr_core.heads.model import QDDETR
from amr_core.heads.running import HeadGroup, probabilities
from amr_core.runtime.files import ASSETS

RATE = 16_000
QUERIES = ["a dog barks", "a man talks while rain falls", "a bell rings, then a crow caws"]


def seconds(call: Callable[[], object], repeats: int = 5) -> float:
    """The median, after one call to warm up."""
    call()
    return float(np.median(timeit.repeat(call, number=1, repeat=repeats)))


@torch.inference_mode()
def paper_heads(device: torch.device) -> dict[str, float]:
    """16 heads of lighthouse's size, 2 texts, 300 s; ours against a plain float32 loop."""
    torch.manual_seed(0)
    config = HeadConfig()
    heads = {str(number): QDDETR(config).eval().to(device) for number in range(16)}
    frames = torch.randn(300, 768).numpy()
    inputs = [HeadInput(frames, torch.randn(words, 768).numpy()) for words in (9, 14)]
    batches = [on_device(collate([given.window(slice(None))], config), device) for given in inputs]
    group = HeadGroup(heads, device)

    def plain() -> list[np.ndarray]:
        return [
            probabilities(head(b))[0][0].cpu().numpy() for b in batches for head in heads.values()
        ]

    def ours() -> list[np.ndarray]:
        return [answer.spans for answers in group(inputs, 300) for answer in answers.values()]

    apart = np.abs(np.clip(plain(), 0, 300) - ours())
    return {
        "seconds": seconds(ours),
        "reference_seconds": seconds(plain),
        "edges_differ": float(apart[..., :2].max()),
        "scores_differ": float(apart[..., 2].max()),
    }


def write_recording(path: Path, duration: float) -> Path:
    """The examples in turn, each time at another gain and offset."""
    rng = np.random.default_rng(0)
    examples = [read_audio(example, RATE) for example in sorted(ASSETS.glob("*.ogg"))]
    with soundfile.SoundFile(path, "w", RATE, 1, compression_level=0) as file:
        for samples in cycle(examples):
            piece = samples[rng.integers(RATE) :] * rng.uniform(0.3, 0.9)
            if (missing := round(duration * RATE) - file.frames) <= 0:
                break
            file.write(piece[:missing])
    return path


def whole_job(path: Path, encoder: str | None, device: str | None) -> dict[str, float]:
    """Run in a fresh process, so that its peak memory is this job's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_whole_job, path, encoder, device).result()


def _whole_job(path: Path, encoder: str | None, device: str | None) -> dict[str, float]:
    retriever = Retriever(encoder, device=device)
    retriever.search(retriever.encode(next(ASSETS.glob("*.ogg"))), "a warm-up")
    began = time.perf_counter()
    recording = retriever.encode(path)
    encoded = time.perf_counter()
    retriever.search(recording, "thunder")
    searched, later = time.perf_counter(), []
    for query in QUERIES:
        later.append(timeit.timeit(lambda: retriever.search(recording, query), number=1))  # noqa: B023
    return {
        "encode": encoded - began,
        "first_query": searched - encoded,
        "query": float(np.median(later)),
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
    }
