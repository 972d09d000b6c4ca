"""BEATs by the `speechbrain` package, at the settings of iter3+ AS2M."""

import sys
from pathlib import Path
from unittest.mock import patch

import torch
from safetensors.torch import save_file

from benchmarks.references import skip_torchaudio_library
from benchmarks.references.inputs import randomise, sounds

SETTINGS = {
    "deep_norm": True,
    "relative_position_embedding": True,
    "gru_rel_pos": True,
    "max_distance": 800,
}


def main(checkpoint: Path, answers: Path) -> None:
    skip_torchaudio_library()
    from speechbrain.lobes.models import beats

    torch.manual_seed(0)
    config = beats.BEATsConfig(SETTINGS)
    with patch.object(beats, "BEATsConfig", return_value=config):
        model = beats.BEATs()
    randomise(model)
    # The published file predates torch's present names for weight normalisation.
    old = {
        "parametrizations.weight.original0": "weight_g",
        "parametrizations.weight.original1": "weight_v",
    }
    state = model.state_dict()
    for new_name, old_name in old.items():
        state[f"encoder.pos_conv.0.{old_name}"] = state.pop(f"encoder.pos_conv.0.{new_name}")
    torch.save({"cfg": vars(config), "model": state}, checkpoint)
    windows = sounds(3, 16_000).view(3, -1)
    save_file({"windows": windows, "frames": model(windows, torch.ones(3))[0].mean(1)}, answers)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
