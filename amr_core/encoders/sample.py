"""An encoder's output for a fixed sound and fixed texts, by which two paths are compared."""

from collections.abc import Callable

import torch
from torch import Tensor

from amr_core.audio.decoding import read_audio
from amr_core.encoders.base import Encoder, Framing
from amr_core.runtime.devices import choose_device, fast_dtype
from amr_core.runtime.files import ASSETS
from amr_core.runtime.loading import exclusive
from amr_core.runtime.verification import verified

_TEXTS = ("a dog barks", "rain falls on the roof", "someone laughs", "music plays")
_START = 10  # seconds into the example: a quiet yard, then a dog
_LEAST_FRAMES = 4


def verified_encoder(
    build: Callable[[torch.device, torch.dtype], Encoder], device: str | None
) -> Encoder:
    """What `build` makes, on the fastest path that gives right results on this machine."""
    chosen = choose_device(device, try_mps=True)
    encoder = verified(build, _sample_outputs, chosen, fast_dtype(chosen))
    if encoder.device.type == "mps":  # audio takes its turn in `thread_map`
        encoder.embed_text = exclusive(encoder.device)(encoder.embed_text)  # type: ignore[method-assign]
    return encoder


def sample_windows(framing: Framing) -> Tensor:
    """[windows, samples]."""
    count = -(-_LEAST_FRAMES // framing.frames)
    samples = read_audio(ASSETS / "yard.ogg", framing.sample_rate)[_START * framing.sample_rate :]
    return torch.tensor(samples[: count * framing.window]).view(count, -1)


@torch.inference_mode()
def audio_outputs(encoder: Encoder, windows: Tensor) -> list[Tensor]:
    return _with_centred(encoder.embed_audio(windows.to(encoder.device)).flatten(0, 1).cpu())


@torch.inference_mode()
def _sample_outputs(encoder: Encoder) -> list[Tensor]:
    audio = audio_outputs(encoder, sample_windows(encoder.framing))
    return audio + _with_centred(encoder.embed_text(_TEXTS).vectors)


def _with_centred(rows: Tensor) -> list[Tensor]:
    """What all rows share can be large enough to hide an error in what tells them apart."""
    return [rows, rows - rows.mean(0)]
