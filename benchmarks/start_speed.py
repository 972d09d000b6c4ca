"""`amr search` on a cached file with a new query, beside `python -c "import torch"`.

python -m benchmarks.start_speed
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch

from amr_core.core.errors import RefusedError
from amr_core.runtime.files import ASSETS
from amr_core.runtime.refusal import remembering_refusal
from benchmarks.ratios import Ratio, print_ratios
from benchmarks.references import ROOT, flam_checkpoint

QUERIES = ("a man speaks", "a bell rings", "a crow caws", "crickets chirp", "a dog barks twice")


def rows(device: str, flam: bool = True) -> list[Ratio]:
    searches: dict[str, list[object]] = {"the built-in encoder, FLAM being refused": []}
    if flam:
        searches["FLAM"] = ["--encoder", "flam", "--checkpoint", flam_checkpoint()]

    def search(query: str, options: list[object]) -> float:
        file = ASSETS / "yard.ogg"
        return _seconds("-m", "amr_core", "search", query, file, "--device", device, *options)

    with TemporaryDirectory() as cache, patch.dict(os.environ, AMR_CACHE_DIR=cache):
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
        with suppress(RefusedError), remembering_refusal():
            raise RefusedError("FLAM is taken to be refused.")
        for options in searches.values():
            search("a dog barks", options)  # encodes the file
        rounds = [
            [_seconds("-c", "import torch"), *(search(query, each) for each in searches.values())]
            for query in QUERIES
        ]
    floor, *times = map(median, zip(*rounds, strict=True))
    return [
        Ratio(
            f"`amr search` of a cached file under {name}, against importing torch",
            seconds / floor,
            "at most 1.8",
            f"{seconds:.2f} s against {floor:.2f} s",
        )
        for name, seconds in zip(searches, times, strict=True)
    ]


def _seconds(*arguments: object) -> float:
    """One thread's CPU time is its time on an idle machine, however busy this one is."""

    def clock() -> float:
        return sum(os.times()[2:4]) if torch.get_num_threads() == 1 else time.perf_counter()

    began = clock()
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    return clock() - began


if __name__ == "__main__":
    print_ratios(rows("cpu"))
