"""Do the encoders agree with their reference implementations, on random weights in float32?

python -m benchmarks.encoder_parity [NAME...]
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from safetensors.torch import load_file

from amr_core.encoders import load_encoder
from amr_core.encoders.published.ms_clap import MsClap
from benchmarks.references import run_reference
from benchmarks.references.inputs import TEXTS

NAMES = ["flam", "ms-clap", "beats"]
TOLERANCE = 1e-4


@torch.inference_mode()
def compare(name: str, checkpoint: Path, answers: Path) -> dict[str, tuple[float, float]]:
    """Per output, the largest difference from the reference, and the same with rows out of step.

    The second figure shows that the first could have failed.
    """
    expected = load_file(answers)
    with patch.dict(os.environ, AMR_FLOAT32="1"):
        encoder = load_encoder(name, checkpoint, "cpu")
        frames = encoder.embed_audio(expected.pop("windows")).flatten(0, 1)
    ours = {"frames": frames}
    if encoder.aligned:
        texts = encoder.embed_text(TEXTS)
        ours |= {"vectors": texts.vectors, "tokens": torch.cat(list(texts.tokens))}
        ours["scores"] = encoder.relevance(frames, texts)
    if isinstance(encoder, MsClap):
        ours["projected"] = encoder.audio_projection(frames)
    differences = {}
    for output, theirs in expected.items():
        actual = ours[output]
        theirs = theirs.view_as(actual)
        differences[output] = (
            float((actual - theirs).abs().max()),
            float((actual.roll(1, 0) - theirs).abs().max()),
        )
    return differences


def main(names: list[str]) -> bool:
    agreed = True
    for name in names:
        with TemporaryDirectory() as folder:
            files = run_reference(name.replace("-", "_"), Path(folder))
            for output, (difference, control) in compare(name, *files).items():
                print(f"{name:8} {output:9} differ by {difference:.1e}; out of step, {control:.1e}")
                agreed &= difference < TOLERANCE < control / 10
    return agreed


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:] or NAMES) else "An encoder disagrees with its reference.")
