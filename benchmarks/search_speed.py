"""Heads, queries and long recordings, each beside its yardstick in the same run."""

import gc
import resource
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
import torch

from amr_core import Archive, Retriever
from amr_core.audio.decoding import read_audio
from amr_core.core.recording import Recording
from amr_core.core.results import spans_of
from amr_core.core.spans import best_iou
from amr_core.features.cache import FeatureCache
from amr_core.heads.config import HeadConfig
from amr_core.heads.inputs import HeadInput, collate, on_device
from amr_core.heads.model import QDDETR
from amr_core.heads.running import HeadGroup, probabilities
from amr_core.runtime.files import ASSETS
from benchmarks.made_archives import encode_folder, made_archive, made_recording
from benchmarks.ratios import Ratio

RATE = 16_000
QUERIES = ["a dog barks", "a man talks while rain falls", "a bell rings, then a crow caws"]
SIX_QUERIES = [*QUERIES, "a rooster crows", "thunder", "a harmonica plays"]


def seconds(*calls: Callable[[], object], repeats: int = 5) -> list[float]:
    """Each call's median, after one to warm up. They take turns, so that drift hits all alike."""
    rounds = [
        [timeit.timeit(call, gc.enable, time.perf_counter, 1) for call in calls]
        for _ in range(repeats + 1)
    ]
    return np.median(rounds[1:], axis=0).tolist()


def rows(device: torch.device) -> list[Ratio]:
    heads, pair = paper_heads(device)
    retriever = Retriever("builtin", device=str(device))
    sources = encode_folder(retriever, ASSETS)
    found = [heads, _later_query(retriever, sources, pair)]
    with TemporaryDirectory() as scratch:
        retriever.cache = FeatureCache(Path(scratch, "cache"))
        for minutes in (1, 60):
            archive = made_archive(retriever, sources, Path(scratch, str(minutes)), 1, 60 * minutes)
            found.append(_six_queries(archive, minutes))
    return found


def _as_new(retriever: Retriever, search: Callable[..., object], *arguments: object) -> None:
    """Search as if the queries had never been embedded."""
    retriever.embed_query.cache_clear()
    search(*arguments)


def _later_query(retriever: Retriever, sources: list[Recording], pair: float) -> Ratio:
    hour = made_recording(sources, np.random.default_rng(0))
    searches = (partial(_as_new, retriever, retriever.search, hour, query) for query in QUERIES)
    query = float(np.median(seconds(*searches, repeats=3)))
    note = f"{1000 * query:.0f} ms against {1000 * pair:.0f} ms, with every member's spans"
    task = "A later query on an hour, in pairs of plain passes"
    return Ratio(task, query / pair, "at most 4", note)


def _six_queries(archive: Archive, minutes: int) -> Ratio:
    asked = [SIX_QUERIES, *([query] for query in SIX_QUERIES)]
    surveys = (partial(_as_new, archive.retriever, archive.survey, queries) for queries in asked)
    six, *singles = seconds(*surveys, repeats=3)
    one = float(np.mean(singles))
    alone = [spans_of(archive.search(query)[0].moments) for query in SIX_QUERIES]
    together = [spans_of(result.moments) for result in archive.survey(SIX_QUERIES)]
    agrees = all(
        len(a) == len(b) and (best_iou(a, b) > 0.9).all()
        for a, b in zip(alone, together, strict=True)
    )
    task = f"Six queries at once against one, on {minutes} indexed min"
    return Ratio(
        task, six / one, "at most 3", f"{1000 * six:.0f} ms against {1000 * one:.0f} ms", agrees
    )


@torch.inference_mode()
def paper_heads(device: torch.device) -> tuple[Ratio, float]:
    """16 heads of lighthouse's size, 2 texts, 300 s; and the seconds of two plain passes."""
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
    edges, scores = apart[..., :2].max(), apart[..., 2].max()
    fast, slow = seconds(ours, plain)
    note = f"{1000 * fast:.0f} ms; edges within {edges:.2f} s, scores {scores:.3f}"
    task = "16 paper-size heads against the plain loop"
    return Ratio(task, slow / fast, "at least 4", note, edges < 3 and scores < 0.02), slow / 16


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
