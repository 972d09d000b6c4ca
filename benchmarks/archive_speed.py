"""The archive's first pass against running the ensemble everywhere.

python -m benchmarks.archive_speed FOLDER [--hours 100]

Encoding 100 hours would take long, so the index is made from the folder's features: each hour joins
random stretches of them, with a little noise so that no two moments are alike.
"""

import os
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from amr_core import Retriever
from amr_core.archive import Archive
from amr_core.audio.folders import recordings_in
from amr_core.core.recording import Recording, joined
from amr_core.core.results import Moment, best_moments
from amr_core.runtime.digests import SETTLED
from benchmarks.sets import print_table

QUERIES = ["a rooster crows", "a woman talks while music plays", "a siren", "glass breaks", "rain"]


def an_hour(sources: list[Recording], rng: np.random.Generator) -> Recording:
    parts, missing = [], 3600
    while missing:
        source = sources[rng.integers(len(sources))]
        start = 5 * int(rng.integers(int(source.duration / 20) + 1))  # fives hold whole frames
        length = min(missing, int(source.duration - start) // 5 * 5)
        parts.append(source.excerpt(start, start + length))
        missing -= length
    moved = [part.frames + rng.normal(0, 0.01, part.frames.shape[1]) for part in parts]
    return replace(joined(parts), frames=np.concatenate(moved).astype(np.float16))


def top_ten(archive: Archive, query: str, exhaustive: bool) -> tuple[list[Moment], float]:
    began = time.perf_counter()
    results = best_moments(archive.search(query, threshold=0, exhaustive=exhaustive), 10)
    return [m for result in results for m in result.moments], time.perf_counter() - began


def main(folder: Path, hours: int = 100, query: list[str] = QUERIES) -> None:
    retriever, rng, rows = Retriever("builtin"), np.random.default_rng(0), []
    sources = [retriever.encode(path) for path in recordings_in([folder])]
    with TemporaryDirectory() as scratch:
        os.environ["AMR_CACHE_DIR"] = str(Path(scratch, ".cache"))
        retriever = Retriever(retriever.encoder)
        paths = [Path(scratch, f"{hour}.wav") for hour in range(hours)]
        for path in paths:
            path.write_text(f"stands for hour {path.stem}")
        list(
            retriever.cache.index(
                paths,
                retriever.encoder,
                lambda new: ((path, an_hour(sources, rng)) for path in new),
            )
        )
        time.sleep(SETTLED)
        (archive := Archive(retriever, [scratch])).search("a warm-up")  # checks each entry, once
        for text in query:
            (found, ours), (truth, whole) = (top_ten(archive, text, flag) for flag in (False, True))
            same = sum(
                any(a.file == b.file and a.start < b.end and b.start < a.end for b in found)
                for a in truth
            )
            rows.append([text, f"{ours:.1f} s", f"{whole:.1f} s", whole / ours, same])
    print_table(
        [f"Query on {hours} hours", "First pass", "Everywhere", "Ratio", "Of its top ten"], rows
    )


if __name__ == "__main__":
    typer.run(main)
