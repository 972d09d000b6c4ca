"""Make a set for `benchmarks.accuracy` from public data, the same on every machine.

python -m benchmarks.public_set CLONE FOLDER

CLONE is github.com/snormanhaignere/natsound165-neuron2015: the 165 everyday sounds of
Norman-Haignere, Kanwisher and McDermott (2015). All are used, and each is asked for by its file's
name, misspellings included.
"""

import csv
import json
from pathlib import Path

import numpy as np
import soundfile
import typer

from amr_core.audio.decoding import read_audio
from amr_core.runtime.files import write_text

RATE = 44_100
SHUFFLES, RECORDINGS = 2, 11  # each sound is in two recordings, among 14 others
NOISE = 0.0005  # 26 dB under the sounds
KINDS = {"Music": "music", "Song": "music", "EngSpeech": "speech", "ForSpeech": "speech"}


def main(clone: Path, folder: Path) -> None:
    with (clone / "sounds/category_labels.csv").open(encoding="utf-8") as file:
        categories = dict(csv.reader(file))
    paths = sorted((clone / "sounds/wav").glob("*.wav"), key=lambda path: path.name)
    (audio := folder / "public/audio").mkdir(parents=True)
    rng = np.random.RandomState(0)  # this generator's stream never changes
    rows: list[dict] = []
    orders = [rng.permutation(len(paths)) for _ in range(SHUFFLES)]
    for number, chosen in enumerate(np.concatenate(orders).reshape(SHUFFLES * RECORDINGS, -1)):
        vid, samples = f"public{number:02}", np.zeros(0)
        for path in (paths[row] for row in chosen):
            start = len(samples) + rng.randint(RATE, 3 * RATE)
            samples = np.r_[samples, np.zeros(start - len(samples)), read_audio(path, RATE)]
            row = {"qid": len(rows), "query": path.stem.split("_", 1)[1].replace("_", " ")}
            row |= {"vid": vid, "kind": KINDS.get(categories[path.stem], "other sounds")}
            rows.append(row | {"relevant_windows": [[start / RATE, len(samples) / RATE]]})
        samples = np.pad(samples, (0, 2 * RATE))
        soundfile.write(audio / f"{vid}.flac", samples + rng.normal(0, NOISE, len(samples)), RATE)
    write_text(audio.with_name("labels.jsonl"), "".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    typer.run(main)
