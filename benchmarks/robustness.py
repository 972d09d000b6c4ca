"""R1@0.7 on every set in a folder, once its recordings are made quiet, compressed or shifted.

python -m benchmarks.robustness FOLDER [--encoder NAME] [--checkpoint PATH]
"""

import os
import zlib
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import soundfile
import typer

from amr_core.audio.decoding import read_audio
from amr_core.audio.folders import recordings_by_stem
from amr_core.cli.options import Engine, engine_options
from amr_core.core.spans import Array
from amr_core.formats.predictions import ranked_spans
from benchmarks.sets import print_table, recall, sets_in

RATE = 48_000


def quiet(samples: Array, path: Path, _: str) -> float:
    """Each change writes `path` and returns how many seconds it put before the start."""
    soundfile.write(path, samples * 10 ** (-30 / 20), RATE, "PCM_16", format="WAV")
    return 0


def mp3(samples: Array, path: Path, _: str) -> float:
    with av.open(path, "w", format="mp3") as container:
        stream = container.add_stream("mp3", RATE, layout="mono", bit_rate=64_000)
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate = RATE
        container.mux([*stream.encode(frame), *stream.encode()])
    return 0


def shifted(samples: Array, path: Path, vid: str) -> float:
    lead = zlib.crc32(vid.encode()) % (8 * RATE)
    soundfile.write(path, np.pad(samples, (lead, 0)), RATE, "FLOAT", format="WAV")
    return lead / RATE


CHANGES: dict[str, Callable[[Array, Path, str], float] | None] = {
    "Unchanged": None,
    "30 dB quieter, in 16 bits": quiet,
    "MP3 at 64 kbit/s": mp3,
    "After 0 to 8 s of silence": shifted,
}


@engine_options
def main(engine: Engine, folder: Path) -> None:
    sets, rows = sets_in(folder), []
    with TemporaryDirectory() as scratch:
        os.environ.setdefault("AMR_CACHE_DIR", scratch)
        retriever = engine.load()
        for name, change in CHANGES.items():
            figures = []
            for bench in sets.values():
                labels, answers = bench.labels, []
                for vid, path in recordings_by_stem(
                    bench.folder / "audio", {x.vid for x in labels}
                ).items():
                    lead = (
                        change(read_audio(path, RATE), Path(scratch, "changed"), vid)
                        if change
                        else 0
                    )
                    recording = retriever.encode(Path(scratch, "changed") if change else path)
                    for label in (label for label in labels if label.vid == vid):
                        spans = ranked_spans(retriever.search(recording, label.query))
                        answers.append((label, spans - np.array([lead, lead, 0])))
                figures.append(recall(answers))
            rows.append([name, *figures, np.mean(figures)])
    print_table(["R1@0.7", *sets, "Mean"], rows)


if __name__ == "__main__":
    typer.run(main)
