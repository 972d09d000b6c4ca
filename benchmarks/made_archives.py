"""Indexed archives of any size, made from the features of a few recordings.

Encoding 100 hours would take long. So each recording joins random stretches of real features, with
a little noise so that no two moments are alike, and its file only stands for it.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from amr_core import Archive, Retriever
from amr_core.audio.folders import recordings_in
from amr_core.core.recording import Recording, joined
from amr_core.runtime.digests import SETTLED


def encode_folder(retriever: Retriever, folder: Path) -> list[Recording]:
    return [retriever.encode(path) for path in recordings_in([folder])]


def made_recording(
    sources: Sequence[Recording], rng: np.random.Generator, seconds: int = 3600
) -> Recording:
    """`seconds` is a multiple of 5, which holds whole frames of any encoder."""
    parts, missing = [], seconds
    while missing:
        source = sources[int(rng.integers(len(sources)))]
        start = 5 * int(rng.integers(int(source.duration / 20) + 1))
        length = min(missing, int(source.duration - start) // 5 * 5)
        parts.append(source.excerpt(start, start + length))
        missing -= length
    moved = [part.frames + rng.normal(0, 0.01, part.frames.shape[1]) for part in parts]
    return replace(joined(parts), frames=np.concatenate(moved).astype(np.float16))


def made_archive(
    retriever: Retriever, sources: Sequence[Recording], folder: Path, files: int, seconds: int
) -> Archive:
    """Fill a new folder, and index it in the retriever's cache."""
    rng, paths = np.random.default_rng(0), [folder / f"{number}.wav" for number in range(files)]
    folder.mkdir()
    for path in paths:
        path.write_text(f"stands for {path}")
    list(
        retriever.cache.index(
            paths,
            retriever.encoder,
            lambda new: ((path, made_recording(sources, rng, seconds)) for path in new),
        )
    )
    time.sleep(SETTLED)
    for path in paths:  # checks each entry, once
        retriever.encode(path)
    return Archive(retriever, folder)
