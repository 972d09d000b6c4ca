"""FLAM by the `openflam` package."""

import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import openflam
import torch
from safetensors.torch import save_file

from benchmarks.references.inputs import TEXTS, randomise, sounds


def build() -> Any:
    """`OpenFLAM` as its README builds it, short of downloading and loading the weights."""
    with patch("openflam.hook.hf_hub_download"), patch.object(openflam.OpenFLAM, "load_ckpt"):
        return openflam.OpenFLAM(model_name="v1-base", default_ckpt_path=None).eval()


def main(checkpoint: Path, answers: Path) -> None:
    torch.manual_seed(0)
    flam = build()
    randomise(flam)
    flam.model.aed_logit_scale.data.fill_(0.3)  # frozen at zero, which would hide its omission
    torch.save(flam.model.state_dict(), checkpoint)
    windows = sounds(20, 48_000).view(2, -1)
    scores = flam.get_local_similarity(windows, TEXTS, method="unbiased", cross_product=True)
    expected = {
        "windows": windows,
        "frames": flam.get_local_audio_features(windows),
        "vectors": flam.get_text_features(TEXTS),
        "scores": scores.transpose(0, 1).contiguous(),
    }
    save_file(expected, answers)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
