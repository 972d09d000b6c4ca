"""FLAM's score and towers. `benchmarks.encoder_parity` compares it with `openflam`."""

from pathlib import Path

import pytest
import torch
from tiny_encoders import write_checkpoint

from amr_core.core.errors import DownloadError
from amr_core.encoders import build_encoder, load_encoder
from amr_core.encoders.base import Encoder, TextFeatures


@pytest.fixture
def flam(tmp_path: Path) -> Encoder:
    folder = write_checkpoint("flam", tmp_path / "flam").parent
    return build_encoder("flam", folder, torch.device("cpu"), torch.float32)


def test_the_score_is_unbiased(flam: Encoder) -> None:
    frames = torch.tensor([[1.0, 0], [0, 1], [-0.6, 0.8]])
    bias = torch.tensor([-2.0, -200.0])
    texts = TextFeatures(frames[[0, 0]], torch.tensor([5.0, 5.0]), bias, [])
    p, prior = texts.logits(frames).double().sigmoid(), bias.double().sigmoid()[:, None]
    torch.testing.assert_close(flam.relevance(frames, texts), (p / (p + prior)).float())


def test_each_text_has_a_scale_and_a_bias_and_no_padding(flam: Encoder) -> None:
    texts = flam.embed_text(["a dog barks", "rain", "dog " * 100])
    assert len(texts.scale.unique()) == len(texts.bias.unique()) == 3
    assert [len(tokens) for tokens in texts.tokens] == [5, 3, 77]


def test_a_query_leaves_the_audio_tower_unloaded(flam: Encoder) -> None:
    flam.relevance(torch.eye(16), flam.embed_text(["a dog barks"]))
    assert "text_tower" in vars(flam) and "audio_tower" not in vars(flam)


def test_the_real_weights_find_a_beep() -> None:
    try:
        flam = load_encoder("flam")
    except DownloadError as error:
        pytest.skip(f"the hub does not serve FLAM here: {error}")
    time = torch.arange(480_000) / 48_000
    window = 0.003 * torch.randn(480_000, generator=torch.Generator().manual_seed(0))
    window += 0.3 * torch.sin(2 * torch.pi * 1000 * time) * ((time > 5) & (time < 7.5))
    frames = flam.embed_audio(window[None].to(flam.device))[0].cpu()
    beep, dog = flam.relevance(frames, flam.embed_text(["an electronic beep", "a dog barks"]))
    inside, outside = slice(17, 23), [*range(14), *range(26, 32)]
    assert beep[inside].mean() > max(0.5, beep[outside].mean(), dog[inside].mean())
