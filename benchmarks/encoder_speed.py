"""FLAM from file to features, beside `openflam`, on a random checkpoint of the real size.

python -m benchmarks.encoder_speed [--audio FILE] [--device cuda] [--threads N]
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
import typer

from benchmarks.references import ROOT, reference_python, run_reference
from benchmarks.references.inputs import sounds

Run = dict[str, float]  # seconds, and peak megabytes so far


@dataclass(frozen=True)
class EncoderSpeed:
    """Times are medians, with the networks loaded and warm. Memory is the host's."""

    audio_seconds: float
    seconds: float
    reference_seconds: float
    reference_batch: int
    peak_megabytes: float
    reference_peak_megabytes: float
    difference: float  # the largest between any two values of the unit-length frames
    cosine: float  # the lowest between two frames, once the mean frame is taken from both

    @property
    def ratio(self) -> float:
        return self.reference_seconds / self.seconds

    def __str__(self) -> str:
        return (
            f"ours      {self.audio_seconds / self.seconds:7.1f}x real time, "
            f"{self.peak_megabytes:.0f} MB\n"
            f"openflam  {self.audio_seconds / self.reference_seconds:7.1f}x real time, "
            f"{self.reference_peak_megabytes:.0f} MB, at batch {self.reference_batch}\n"
            f"ratio     {self.ratio:7.2f}; frames differ by at most {self.difference:.1e}, "
            f"centred cosine at least {self.cosine:.4f}"
        )


@contextmanager
def timer(python: Path, threads: int, *arguments: object) -> Iterator[Callable[[int], Run]]:
    """Start one side, and yield a function that has it encode the file at a batch size."""
    with subprocess.Popen(
        [str(python), "-m", "benchmarks.encoder_timer", *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | {"OMP_NUM_THREADS": str(threads)},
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


def measure(
    audio: Path | None = None, device: str = "cpu", threads: int = 1, rounds: int = 3
) -> EncoderSpeed:
    """Time both in turns. The default file is 48 kHz mono, so both see the very same samples."""
    batches, length = ((1, 2, 4, 8), 300) if device == "cpu" else ((8, 16, 32, 64, 128), 1280)
    with TemporaryDirectory() as name:
        folder = Path(name)
        checkpoint, _ = run_reference("flam", folder)
        if audio is None:
            audio = folder / "sounds.wav"
            soundfile.write(audio, sounds(length, 48_000).numpy(), 48_000)
        files = checkpoint, audio.resolve()
        our_file, their_file = folder / "ours.npy", folder / "theirs.npy"
        with (
            timer(Path(sys.executable), threads, "ours", *files, our_file, device) as ours,
            timer(reference_python(), threads, "reference", *files, their_file, device) as theirs,
        ):
            sweep = {size: min(theirs(size), theirs(size), key=_seconds) for size in batches}
            best = min(sweep, key=lambda size: _seconds(sweep[size]))
            our_runs, their_runs = zip(
                *[(ours(1), theirs(best)) for _ in range(rounds)], strict=True
            )
        frames = np.load(our_file).astype(np.float32)
        expected = np.load(their_file)[: len(frames)]
        duration = soundfile.info(audio).duration
    a, b = frames - expected.mean(0), expected - expected.mean(0)
    return EncoderSpeed(
        audio_seconds=duration,
        seconds=median(map(_seconds, our_runs)),
        reference_seconds=median(map(_seconds, their_runs)),
        reference_batch=best,
        peak_megabytes=our_runs[-1]["megabytes"],
        reference_peak_megabytes=sweep[best]["megabytes"],  # before any larger batch has run
        difference=float(np.abs(frames - expected).max()),
        cosine=float(np.min(np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b)))),
    )


def _seconds(run: Run) -> float:
    return run["seconds"]


def main(audio: Path | None = None, device: str = "cpu", threads: int = 1, rounds: int = 5) -> None:
    print(measure(audio, device, threads, rounds))


if __name__ == "__main__":
    typer.run(main)
