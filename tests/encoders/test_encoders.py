"""The contract that every encoder keeps: the built-in one on its weights, the rest on tiny ones."""

import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from safetensors import safe_open
from safetensors.torch import load as load_bytes
from safetensors.torch import save_file
from tiny_encoders import WRITERS, write_checkpoint

from amr_core.core.errors import AmrError
from amr_core.encoders import ENCODERS, load_encoder
from amr_core.encoders.base import Encoder
from amr_core.features.encoding import encode_file
from amr_core.runtime.devices import fast_dtype
from amr_core.runtime.files import WEIGHTS

NAMES = list(ENCODERS)
TEXTS = ["a dog barks", "rain falls on the roof", "music"]


@pytest.fixture(scope="module", params=NAMES)
def name(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(scope="module")
def weights(name: str, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp(name) / "model"
    if name == "builtin":
        folder.mkdir()
        return Path(shutil.copy(WEIGHTS / "encoder.safetensors", folder))
    return write_checkpoint(name, folder)


@pytest.fixture(scope="module")
def encoder(name: str, weights: Path) -> Encoder:
    """In float32, so that the tolerances below can be tight."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AMR_FLOAT32", "1")
        encoder = load(name, weights)
        embed(encoder, sounds(encoder, 1))
    return encoder


def load(name: str, weights: Path, device: str = "cpu") -> Encoder:
    return load_encoder(name, weights.parent, device)


def copied(weights: Path, folder: Path) -> Path:
    return shutil.copytree(weights.parent, folder / "copy") / weights.name


def sounds(encoder: Encoder, windows: int) -> torch.Tensor:
    """Tones in noise, changing ten times a window."""
    generator = torch.Generator().manual_seed(0)
    pitch, level = torch.rand(2, 10 * windows, 1, generator=generator)
    tones = torch.sin(pitch * torch.arange(encoder.framing.window // 10))
    hiss = torch.randn(tones.shape, generator=generator)
    return (0.5 * level * tones + 0.01 * hiss).view(windows, -1)


def embed(encoder: Encoder, windows: torch.Tensor) -> torch.Tensor:
    with torch.inference_mode():
        return encoder.embed_audio(windows.to(encoder.device)).cpu()


def test_frames_are_finite_float32_even_in_silence(encoder: Encoder) -> None:
    frames = embed(encoder, sounds(encoder, 2) * torch.tensor([[1], [0]]))
    assert frames.shape[:2] == (2, encoder.framing.frames)
    assert frames.dtype == torch.float32
    assert frames.half().isfinite().all()
    assert encoder.framing.window % encoder.framing.frames == 0


def test_same_input_gives_same_output(encoder: Encoder) -> None:
    windows = sounds(encoder, 1)
    assert torch.equal(embed(encoder, windows), embed(encoder, windows))
    assert torch.equal(encoder.embed_text(TEXTS).vectors, encoder.embed_text(TEXTS).vectors)


def test_a_window_does_not_depend_on_its_batch(encoder: Encoder) -> None:
    windows = sounds(encoder, 3) * torch.tensor([[1], [0.01], [1]])
    together = embed(encoder, windows)
    torch.testing.assert_close(embed(encoder, windows[1:2])[0], together[1], atol=1e-4, rtol=0)
    assert (together[0] - together[2]).abs().max() > 1e-3


def test_a_text_does_not_depend_on_its_batch(encoder: Encoder) -> None:
    alone, together = encoder.embed_text(TEXTS[-1:]), encoder.embed_text(TEXTS)
    for field in ("vectors", "scale", "bias", "tokens"):
        expected = getattr(together, field)[-1]
        torch.testing.assert_close(getattr(alone, field)[0], expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(together.vectors.norm(dim=1), torch.ones(3))
    assert (together.vectors[0] - together.vectors[1]).abs().max() > 1e-3
    assert len(together.tokens[1]) > len(together.tokens[2])


def test_long_and_odd_texts_are_embedded(encoder: Encoder) -> None:
    assert encoder.embed_text(["dog " * 600, "!", "犬が吠える 🐕"]).vectors.isfinite().all()


def test_relevance_is_a_probability_of_each_frame_alone(encoder: Encoder) -> None:
    frames, texts = embed(encoder, sounds(encoder, 3)).flatten(0, 1), encoder.embed_text(TEXTS)
    if not encoder.aligned:
        with pytest.raises(AmrError, match="heads trained on their features"):
            encoder.relevance(frames, texts)
        return
    curves = encoder.relevance(frames, texts)
    assert curves.shape == (3, len(frames))
    assert 0 <= curves.min() < curves.max() <= 1
    torch.testing.assert_close(encoder.relevance(frames[:1], texts), curves[:, :1])


def test_a_sound_late_in_a_long_file_keeps_its_time(encoder: Encoder, tmp_path: Path) -> None:
    rate, start, end, duration = encoder.framing.sample_rate, 93.0, 94.0, 100.5
    samples = np.zeros(round(duration * rate), np.float32)
    soundfile.write(tmp_path / "silent.wav", samples, rate)
    samples[round(start * rate) : round(end * rate)] = np.random.default_rng(0).uniform(-1, 1, rate)
    soundfile.write(tmp_path / "burst.wav", samples, rate)
    silent, burst = (encode_file(tmp_path / f"{stem}.wav", encoder) for stem in ("silent", "burst"))
    assert len(burst.frames) == math.ceil(duration * burst.frame_rate)
    change = np.linalg.norm(burst.frames.astype(np.float32) - silent.frames, axis=1)
    times = (np.flatnonzero(change > 0.8 * change.max()) + 0.5) / burst.frame_rate
    assert start - 0.35 < times.min() <= times.max() < end + 0.35


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_fast_path_stays_near_float32(
    name: str, weights: Path, encoder: Encoder, device: str
) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    fast, windows = load(name, weights, device), sounds(encoder, 2)
    assert (fast.device.type, fast.dtype) == (device, fast_dtype(fast.device))  # no false alarm
    frames, expected = embed(fast, windows), embed(encoder, windows)
    assert frames.dtype == torch.float32
    least = 0.97 if name == "coarse" else 0.995  # its square roots magnify rounding near zero
    assert torch.cosine_similarity(frames, expected, dim=-1).min() > least
    vectors = fast.embed_text(TEXTS).vectors
    assert torch.cosine_similarity(vectors, encoder.embed_text(TEXTS).vectors).min() > 0.995


def test_identity_follows_content_not_place(
    name: str, weights: Path, encoder: Encoder, tmp_path: Path
) -> None:
    assert load(name, copied(weights, tmp_path)).identity == encoder.identity
    if name in WRITERS:
        other = write_checkpoint(name, tmp_path / "other", seed=1)
        assert load(name, other).identity != encoder.identity


def write_junk(path: Path) -> None:
    path.write_bytes(b"These are not weights.")


def cut_short(path: Path) -> None:
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def write_another_model(path: Path) -> None:
    (save_file if path.suffix == ".safetensors" else torch.save)({"weight": torch.ones(2)}, path)


def drop_the_last_bias(path: Path) -> None:
    """The smallest loss, which a lenient loader would fill in at random."""
    pickled = path.suffix != ".safetensors"
    content = torch.load(path, weights_only=False) if pickled else load_bytes(path.read_bytes())
    tensors = content.get("model", content)
    del tensors[max(name for name in tensors if name.endswith("bias"))]
    if pickled:
        torch.save(content, path)
    else:
        save_file(content, path, safe_open(path, "pt").metadata())


@pytest.mark.parametrize("spoil", [write_junk, cut_short, write_another_model, drop_the_last_bias])
def test_a_wrong_file_is_named(name: str, weights: Path, spoil, tmp_path: Path) -> None:
    wrong = copied(weights, tmp_path)
    spoil(wrong)
    with pytest.raises(AmrError, match=re.escape(str(wrong))):
        encoder = load(name, wrong)
        embed(encoder, sounds(encoder, 1))
        encoder.embed_text(TEXTS)
