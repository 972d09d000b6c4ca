"""An encoder's output for a fixed sound and fixed texts, by which two paths are compared."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from amr_core.audio.decoding import read_audio
from amr_core.encoders.base import Encoder, Framing
from amr_core.runtime.devices import CPU, choose_device, fast_dtype, int8_is_faster
from amr_core.runtime.files import ASSETS
from amr_core.runtime.loading import exclusive
from amr_core.runtime.verification import agree, passes, verified

_TEXTS = ("a dog barks", "rain falls on the roof", "someone laughs", "music plays")
_START = 10  # seconds into the example: a quiet yard, then a dog
_LEAST_FRAMES = 4
# int8 rounds more than bfloat16 does, and how much depends on the weights.
_INT8_EXAMPLES = ("yard.ogg", "farm.ogg", "storm.ogg")
_INT8_TEXTS = (*_TEXTS, "a rooster crows", "a cow moos", "thunder rumbles", "crickets chirp")
_INT8_TOLERANCE = 0.15  # the frames' relative error
_INT8_CURVE_TOLERANCE = 0.01, 0.15  # the mean and the largest difference in relevance


def verified_encoder(
    build: Callable[[torch.device, torch.dtype], Encoder], device: str | None
) -> Encoder:
    """What `build` makes, on the fastest path that gives right results on this machine."""
    chosen = choose_device(device, try_mps=True)
    encoder = verified(build, _sample_outputs, chosen, fast_dtype(chosen))
    if encoder.device.type == "mps":  # audio takes its turn in `thread_map`
        encoder.embed_text = exclusive(encoder.device)(encoder.embed_text)  # type: ignore[method-assign]
    if encoder.quantisable and int8_is_faster(chosen, encoder.dtype):
        encoder.int8 = passes(encoder, CPU, torch.int8, partial(_int8_agrees, build))
    return encoder


def sample_windows(framing: Framing, example: str = "yard.ogg") -> Tensor:
    """[windows, samples]."""
    count = -(-_LEAST_FRAMES // framing.frames)
    samples = read_audio(ASSETS / example, framing.sample_rate)[_START * framing.sample_rate :]
    return torch.tensor(samples[: count * framing.window]).view(count, -1)


@torch.inference_mode()
def audio_outputs(encoder: Encoder, windows: Tensor) -> list[Tensor]:
    return _with_centred(encoder.embed_audio(windows.to(encoder.device)).flatten(0, 1).cpu())


@torch.inference_mode()
def _sample_outputs(encoder: Encoder) -> list[Tensor]:
    audio = audio_outputs(encoder, sample_windows(encoder.framing))
    return audio + _with_centred(encoder.embed_text(_TEXTS).vectors)


@torch.inference_mode()
def _int8_agrees(build: Callable[[torch.device, torch.dtype], Encoder]) -> bool:
    plain, rounded = build(CPU, torch.float32), build(CPU, torch.float32)
    rounded.int8 = True
    windows = torch.cat([sample_windows(plain.framing, example) for example in _INT8_EXAMPLES])
    frames, expected = audio_outputs(rounded, windows), audio_outputs(plain, windows)
    texts = plain.embed_text(_INT8_TEXTS)
    apart = (plain.relevance(frames[0], texts) - plain.relevance(expected[0], texts)).abs()
    mean, largest = _INT8_CURVE_TOLERANCE
    curves_agree = bool(apart.mean() <= mean and apart.max() <= largest)
    return curves_agree and agree(frames, expected, _INT8_TOLERANCE)


def _with_centred(rows: Tensor) -> list[Tensor]:
    """What all rows share can be large enough to hide an error in what tells them apart."""
    return [rows, rows - rows.mean(0)]
