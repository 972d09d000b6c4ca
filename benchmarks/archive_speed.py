"""A default search of an archive against an exhaustive one: the time, and the matches found.

python -m benchmarks.archive_speed FOLDER [--hours 100]

Encoding 100 hours would take long, so the index is made from the folder's features: each hour joins
random stretches of them, with a little noise so that no two moments are alike.
"""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from amr_core import Retriever
from amr_core.archive import Archive
from amr_core.audio.folders import recordings_in
from amr_core.cli.options import EnsemblePath
from amr_core.core.recording import Recording, joined
from amr_core.core.spans import Array, iou
from amr_core.features.cache import FeatureCache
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


def timed_search(archive: Archive, query: str, exhaustive: bool) -> tuple[list[Array], float]:
    """Each file's matches [n, 2], and the seconds taken."""
    began = time.perf_counter()
    survey = archive.search(query, exhaustive=exhaustive)
    seconds = time.perf_counter() - began
    return [np.array([(m.start, m.end) for m in r.moments]).reshape(-1, 2) for r in survey], seconds


def main(
    folder: Path, hours: int = 100, query: list[str] = QUERIES, ensemble: EnsemblePath = None
) -> None:
    retriever, rng, rows = Retriever("builtin"), np.random.default_rng(0), []
    sources = [retriever.encode(path) for path in recordings_in([folder])]
    with TemporaryDirectory() as scratch:
        retriever = Retriever(retriever.encoder, ensemble=ensemble)
        retriever.cache = FeatureCache(Path(scratch, ".cache"))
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
        for path in paths:  # checks each entry, once
            retriever.encode(path)
        archive = Archive(retriever, scratch)
        Archive(retriever, paths[0]).search("a warm-up")
        for text in query:
            (found, screened), (truth, whole) = (
                timed_search(archive, text, flag) for flag in (False, True)
            )
            pairs = zip(truth, found, strict=True)
            same = sum(int((iou(*pair) >= 0.5).any(axis=1).sum()) for pair in pairs)
            counts = [sum(map(len, truth)), same, sum(map(len, found)) - same]
            rows.append([text, f"{screened:.1f} s", f"{whole:.1f} s", whole / screened, *counts])
    times = [f"Query on {hours} hours", "Default", "Exhaustive", "Ratio"]
    print_table([*times, "Its matches", "Found at IoU 0.5", "Others"], rows)


if __name__ == "__main__":
    typer.run(main)
