"""One side of `encoder_speed`, in a separate process so that its memory can be told apart.

Reads a batch size from each line of input, encodes the file, and answers with a line of JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

Encode = Callable[[Path, int], np.ndarray]  # a file and a batch size to [frames, width]


def ours(name: str, checkpoint: Path, device: str) -> tuple[Encode, str]:
    from amr_core.encoders import load_encoder
    from amr_core.encoders.base import precision_name
    from amr_core.features.encoding import encode_file

    encoder = load_encoder(name, checkpoint if name == "flam" else None, device)
    return lambda audio, _: encode_file(audio, encoder).frames, precision_name(encoder)


def reference(checkpoint: Path, device: str) -> tuple[Encode, str]:
    import librosa

    from benchmarks.references.flam import build

    flam = build()
    flam.load_ckpt(checkpoint)
    flam.to(device)

    def encode(audio: Path, batch: int) -> np.ndarray:
        samples = torch.from_numpy(librosa.load(audio, sr=48_000)[0])
        windows = torch.nn.functional.pad(samples, (0, -len(samples) % 480_000)).view(-1, 480_000)
        frames = [flam.get_local_audio_features(part.to(device)) for part in windows.split(batch)]
        return torch.cat(frames).flatten(0, 1).cpu().numpy()

    return encode, "float32"


def peak_megabytes() -> float:
    """This process's peak on Linux; `getrusage` would count its parent's as well."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def main(side: str, checkpoint: str, audio: str, folder: str, device: str) -> None:
    load = reference if side == "openflam" else partial(ours, side)
    encode, precision = load(Path(checkpoint), device)
    # One thread's CPU time is its time on an idle machine, however busy this one is.
    alone = device == "cpu" and torch.get_num_threads() == 1
    clock = time.process_time if alone else time.perf_counter
    for line in sys.stdin:
        start = clock()
        frames = encode(Path(audio), int(line))
        seconds = clock() - start
        np.save(Path(folder, side), frames)
        run = {"seconds": seconds, "precision": precision, "megabytes": peak_megabytes()}
        print(json.dumps(run), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
