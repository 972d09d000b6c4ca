"""MS-CLAP 2023 by the `msclap` package."""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

from benchmarks.references import skip_torchaudio_library
from benchmarks.references.inputs import TEXTS, randomise, sounds


@torch.no_grad()
def main(checkpoint: Path, answers: Path) -> None:
    skip_torchaudio_library()
    import msclap

    torch.manual_seed(0)
    torch.save({"model": {}}, checkpoint)  # its loader is not strict
    wrapper = msclap.CLAP(checkpoint, version="2023")
    model = wrapper.clap.eval()
    randomise(model)
    torch.save({"model": model.state_dict()}, checkpoint)
    windows = sounds(3, 44_100).view(3, -1)
    # The package cannot batch a text of over 77 tokens; this is what is left of ours once cut.
    texts = wrapper.preprocess_text([*TEXTS[:-1], " ".join(TEXTS[-1].split()[:74])])
    expected = {
        "windows": windows,
        "frames": model.audio_encoder.base(windows)["embedding"],
        "vectors": torch.nn.functional.normalize(model.caption_encoder(texts)),
        "tokens": model.caption_encoder.base(**texts)[0][texts["attention_mask"].bool()],
        "projected": model.audio_encoder(windows)[0],
    }
    save_file(expected, answers)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
