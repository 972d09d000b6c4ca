"""A default search of an archive against an exhaustive one: the time, and the matches found.

python -m benchmarks.archive_speed FOLDER [--encoder builtin] [--hours 100] [--query TEXT]...

The archive is made from the folder's recordings. An hour takes 31 MB in the temporary folder.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from amr_core import Archive
from amr_core.archive.screening import STRETCH
from amr_core.cli.options import Engine, engine_options
from amr_core.core.recording import GRID_RATE
from amr_core.core.results import spans_of
from amr_core.core.spans import Array, best_iou
from amr_core.features.cache import FeatureCache
from benchmarks.made_archives import encode_folder, made_archive
from benchmarks.sets import print_table

QUERIES = ["a harmonica plays", "a trumpet", "a man speaks"]  # from rare to common


def timed_search(archive: Archive, query: str, exhaustive: bool) -> tuple[list[Array], float]:
    """Each file's matches [n, 3], and the seconds taken."""
    began = time.perf_counter()
    survey = archive.search(query, exhaustive=exhaustive)
    return [spans_of(result.moments) for result in survey], time.perf_counter() - began


def likely_share(archive: Archive, query: str) -> float:
    """The percentage of stretches that screening cannot rule out."""
    (search,) = archive.retriever.prepare([query])
    masks = [search.can_match(search.logits_of(hour)) for hour in archive.recordings([])]
    return 100 * float(np.reshape(masks, (-1, STRETCH * GRID_RATE)).any(1).mean())


def compare(archive: Archive, query: str) -> list[object]:
    found, screened = timed_search(archive, query, exhaustive=False)
    truth, whole = timed_search(archive, query, exhaustive=True)
    same = sum(int((best_iou(*pair) >= 0.5).sum()) for pair in zip(truth, found, strict=True))
    counts = [sum(map(len, truth)), same, sum(map(len, found)) - same]
    times = [f"{screened:.1f} s", f"{whole:.1f} s", whole / screened]
    return [query, likely_share(archive, query), *times, *counts]


@engine_options
def main(engine: Engine, folder: Path, hours: int = 100, query: list[str] = QUERIES) -> None:
    retriever = engine.load()
    sources = encode_folder(retriever, folder)
    retriever.search(sources[0], "a warm-up")
    with TemporaryDirectory() as scratch:
        retriever.cache = FeatureCache(Path(scratch, "cache"))
        archive = made_archive(retriever, sources, Path(scratch, "hours"), hours, 3600)
        times = [f"Query on {hours} hours", "Can match (%)", "Default", "Exhaustive", "Ratio"]
        rows = [compare(archive, text) for text in query]
        print_table([*times, "Its matches", "Found at IoU 0.5", "Others"], rows)


if __name__ == "__main__":
    typer.run(main)
