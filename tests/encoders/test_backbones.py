"""The built-in encoder's backbones against transformers' models, on the real weights."""

import pytest
import torch
import transformers
from torch.nn import functional as F

from amr_core.encoders.builtin.backbones import WINDOW, Dino, Whisper, load_backbone
from amr_core.encoders.builtin.updates import Updates
from amr_core.runtime.hub import MODEL_FILES, fetch


@pytest.fixture
def window():
    torch.manual_seed(0)
    with torch.no_grad():
        yield torch.randn(1, WINDOW) * torch.rand(100).repeat_interleave(WINDOW // 100) ** 4


def test_whisper_pools_each_layer(window):
    backbone = Whisper("openai/whisper-base", torch.float32)
    model = transformers.WhisperModel.from_pretrained(fetch("openai/whisper-base", *MODEL_FILES))
    model = model.encoder.float()
    model.config.max_source_positions = model.embed_positions.num_embeddings = 500
    layers = model(backbone.log_mel(window), output_hidden_states=True).hidden_states[1:]
    expected = torch.cat([F.avg_pool1d(F.layer_norm(x, [512]).mT, 5).mT for x in layers], dim=-1)
    torch.testing.assert_close(backbone(window)[..., : 6 * 512], expected, atol=1e-3, rtol=0)


def test_dino_pools_bands_of_frequency(window):
    backbone = Dino("facebook/dinov2-small", torch.float32)
    model = transformers.AutoModel.from_pretrained(fetch("facebook/dinov2-small", *MODEL_FILES))
    image = 2 * backbone.log_mel(window)[:, None, :, :700].flip(2).expand(-1, 3, -1, -1)
    tokens = model(image, output_hidden_states=True).hidden_states[Dino.LAYERS[-1]][0, 1:]
    lowest_band = F.layer_norm(tokens, [384]).view(Dino.ROWS, Dino.COLUMNS, -1)[4:].mean(0)
    torch.testing.assert_close(backbone(window)[0, :, -384:], lowest_band, atol=1e-3, rtol=0)


def test_merged_updates_give_the_features_that_they_gave_in_training(window):
    model, cpu = "openai/whisper-tiny", torch.device("cpu")
    updates = Updates({"network.layers.0.qkv": (1152, 384), "network.layers.1.out": (384, 384)}, 4)
    learning = Whisper(model, torch.float32)
    before = learning(window)
    updates.attach(learning)
    assert torch.equal(learning(window), before)
    for update in updates:
        update.up.normal_(0, 0.01)
    merged = load_backbone(model, cpu, torch.float32, updates=updates)(window)
    torch.testing.assert_close(merged, learning(window), atol=1e-3, rtol=0)
    assert (merged - before).abs().max() > 0.1
