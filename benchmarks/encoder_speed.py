"""From file to features: FLAM beside `openflam`, and the built-in encoder beside FLAM.

FLAM runs on a random checkpoint of the real size.

python -m benchmarks.encoder_speed [--audio FILE] [--device cuda] [--avx2]
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import soundfile
import typer

from amr_core.runtime.devices import choose_device
from benchmarks.ratios import Ratio, print_ratios
from benchmarks.references import ROOT, flam_checkpoint, reference_python
from benchmarks.references.inputs import sounds

Run = dict[str, Any]  # seconds, the precision, and peak megabytes so far

# Holds each of torch's three sets of kernels to the instructions of a CPU without AVX-512 or VNNI.
AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
ROUNDS = 3
LEAST_COSINE = 0.98  # between two frames, once the mean frame is taken from both


@contextmanager
def timer(
    python: Path | str, environment: dict[str, str], *arguments: object
) -> Iterator[Callable[[int], Run]]:
    """Start one side, and yield a function that has it encode the file at a batch size."""
    with subprocess.Popen(
        [str(python), "-m", "benchmarks.encoder_timer", *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def run(batch: int) -> Run:
            assert process.stdin and process.stdout
            print(batch, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        run(1)  # loads and warms
        yield run


def rows(device: str, avx2: bool = False, audio: Path | None = None) -> list[Ratio]:
    """The three take turns. The default file is 48 kHz mono, so both FLAMs see the same samples."""
    batches, length = ((1, 2, 4), 160) if device == "cpu" else ((8, 16, 32, 64, 128), 1280)
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        if audio is None:
            audio = folder / "sounds.wav"
            soundfile.write(audio, sounds(length, 48_000).numpy(), 48_000)
        ours = Path(sys.executable)
        sides = {"flam": ours, "builtin": ours, "openflam": reference_python()}
        environment = {"AMR_CACHE_DIR": name} | (AVX2 if avx2 else {})
        arguments = flam_checkpoint(), audio.resolve(), folder, device
        timers = {
            side: stack.enter_context(timer(python, environment, side, *arguments))
            for side, python in sides.items()
        }
        sweep = {size: timers["openflam"](size) for size in batches}
        best = min(sweep, key=lambda size: sweep[size]["seconds"])
        rounds = [{side: run(best) for side, run in timers.items()} for _ in range(ROUNDS)]
        cosine = _least_cosine(np.load(folder / "flam.npy"), np.load(folder / "openflam.npy"))
        duration = soundfile.info(audio).duration
    speed = {side: duration / median(each[side]["seconds"] for each in rounds) for side in sides}
    last = rounds[-1] | {"openflam": sweep[best]}  # its memory before any larger batch has run
    note = {
        side: f"{speed[side]:.0f} times real time in {run['precision']}, {run['megabytes']:.0f} MB"
        for side, run in last.items()
    }
    held = ", held to AVX2" if avx2 else ""
    goal = 4 if device != "cpu" else 6 if last["flam"]["precision"] == "bfloat16" else 2.5
    return [
        Ratio(
            f"FLAM against `openflam`{held}",
            speed["flam"] / speed["openflam"],
            f"at least {goal}",
            f"{note['flam']}, against {note['openflam']}; cosine {cosine:.3f}",
            cosine >= LEAST_COSINE,
        ),
        Ratio(
            f"The built-in encoder against FLAM{held}",
            speed["builtin"] / speed["flam"],
            "at least 1",
            note["builtin"],
        ),
    ]


def _least_cosine(frames: np.ndarray, expected: np.ndarray) -> float:
    expected = expected[: len(frames)]
    a, b = frames - expected.mean(0), expected - expected.mean(0)
    return float(np.min(np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))))


def main(audio: Path | None = None, device: str | None = None, avx2: bool = False) -> None:
    print_ratios(rows(str(choose_device(device)), avx2, audio))


if __name__ == "__main__":
    typer.run(main)
