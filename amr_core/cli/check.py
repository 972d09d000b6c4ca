"""`amr check`."""

import platform
import time
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING

from amr_core.cli.options import Engine, engine_options
from amr_core.core.errors import AmrError

if TYPE_CHECKING:
    from amr_core.core.results import Result
    from amr_core.retriever import Retriever

# The clearest sounds of assets/examples.json, which any working encoder finds.
SOUNDS = {"yard.ogg": ("a dog barks", "a man speaks"), "farm.ogg": ("a rooster crows",)}
PACKAGES = ("amr-core", "torch", "transformers", "av", "numpy", "gradio")
CURVE_TOLERANCE = 0.02  # the mean difference between two paths' relevance curves
SCORE_TOLERANCE = 0.15


@dataclass(frozen=True)
class Trial:
    """The examples, searched on one path."""

    results: list["Result"]
    times_real_time: float
    seconds_per_search: float

    def __str__(self) -> str:
        return (
            f"encodes at {self.times_real_time:.0f} times real time, "
            f"searches in {self.seconds_per_search:.2f} s"
        )


@engine_options
def check(engine: Engine) -> None:
    """Search the bundled examples, to see that this machine gives right answers."""
    import torch

    from amr_core.encoders import build_encoder
    from amr_core.encoders.base import precision_name
    from amr_core.retriever import Retriever
    from amr_core.runtime.devices import CPU, device_name
    from amr_core.runtime.refusal import forget_refusal
    from amr_core.runtime.verification import forget_verifications

    _print("System", f"{platform.platform()}, Python {platform.python_version()}")
    _print("Versions", ", ".join(map(_version, PACKAGES)))
    forget_refusal()
    forget_verifications()
    retriever = engine.load()
    encoder = retriever.encoder
    _print("Device", f"{encoder.device} ({device_name(encoder.device)})")
    _print("Precision", precision_name(encoder))
    _print("Encoder", f"{encoder.name} ({encoder.identity})")

    trial = _search_examples(retriever)
    _print("Speed", trial)
    faults = [_wrong_answer(result) for result in trial.results]
    if encoder.int8 or (encoder.device.type, encoder.dtype) != ("cpu", torch.float32):
        plain = build_encoder(encoder.name, retriever.checkpoint, CPU, torch.float32)
        manifest = retriever.ensemble.manifest
        reference = _search_examples(Retriever(plain, None, manifest, None, engine.paraphraser))
        _print("Reference", f"float32 on the CPU {reference}")
        faults += map(_disagreement, trial.results, reference.results)
    if any(faults):
        raise AmrError("\n".join(["The check failed.", *filter(None, faults)]))
    print("The check passed.")


def _search_examples(retriever: "Retriever") -> Trial:
    """The feature cache is bypassed, and each network runs once before it is timed."""
    from amr_core.encoders.sample import audio_outputs, sample_windows
    from amr_core.features.encoding import encode_file
    from amr_core.runtime.devices import explain_memory_errors
    from amr_core.runtime.files import ASSETS

    encoder = retriever.encoder
    with explain_memory_errors():
        audio_outputs(encoder, sample_windows(encoder.framing))
        began = time.perf_counter()
        recordings = {file: encode_file(ASSETS / file, encoder) for file in SOUNDS}
    speed = sum(r.duration for r in recordings.values()) / (time.perf_counter() - began)
    searches = [(recordings[file], query) for file in SOUNDS for query in SOUNDS[file]]
    retriever.search(searches[0][0], "a bell rings")
    began = time.perf_counter()
    results = [retriever.search(*search) for search in searches]
    return Trial(results, speed, (time.perf_counter() - began) / len(results))


def _wrong_answer(result: "Result") -> str | None:
    """The best candidate must lie on the sound. Its score depends on the encoder."""
    import json

    from amr_core.runtime.files import ASSETS

    file = result.recording.path.name
    (windows,) = (
        asked["windows"]
        for example in json.loads((ASSETS / "examples.json").read_bytes())
        for asked in example["queries"]
        if (example["file"], asked["query"]) == (file, result.query)
    )
    if not result.candidates:
        return f'"{result.query}" was not found in {file}.'
    best = result.candidates[0]
    found = f'"{result.query}" in {file} at {best.start:.1f} to {best.end:.1f} s'
    _print("Found", f"{found}, score {best.score:.2f}")
    if any(start < (best.start + best.end) / 2 < end for start, end in windows):
        return None
    return f"{found} is wrong: the sound is at {windows[0][0]:.1f} to {windows[0][1]:.1f} s."


def _disagreement(result: "Result", reference: "Result") -> str | None:
    """Two occurrences may swap ranks, so the reference's best is sought among all candidates."""
    curves = abs(result.relevance - reference.relevance).mean()
    scores = 0.0
    for best in reference.candidates[:1]:
        middle = (best.start + best.end) / 2
        score = max((m.score for m in result.candidates if m.start < middle < m.end), default=0)
        scores = abs(score - best.score)
    difference = f'"{result.query}": relevance by {curves:.4f}, score by {scores:.3f}'
    _print("Difference", difference)
    if curves <= CURVE_TOLERANCE and scores <= SCORE_TOLERANCE:
        return None
    return (
        f"The fast path differs from float32 on the CPU for {difference}. "
        "Set AMR_FLOAT32=1, or pass --device cpu."
    )


def _version(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:  # a checkout that is run in place
        return f"{package} not installed"


def _print(label: str, value: object) -> None:
    print(f"{label:11}{value}", flush=True)
