"""Each tuned forward pass against the stock model, with and without packed weights."""

import pytest
import torch
import transformers
from safetensors.torch import load_file
from tiny_encoders import HTSAT, shaken

from amr_core.encoders.checkpoint import under
from amr_core.encoders.published.htsat import from_transformers
from amr_core.encoders.tuned.dino import PATCH, DinoEncoder
from amr_core.encoders.tuned.swin import SwinStage
from amr_core.encoders.tuned.whisper import WhisperEncoder
from amr_core.runtime.devices import CPU
from amr_core.runtime.fast_layers import freeze


@pytest.fixture(params=["as on a GPU", "packed"])
def prepare(request):
    torch.manual_seed(0)
    with torch.no_grad():
        yield (lambda network: freeze(network, CPU)) if request.param == "packed" else lambda n: n


def assert_close(outputs, expected):
    torch.testing.assert_close(outputs, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("depth", [None, 2])
def test_whisper(depth, prepare):
    sizes = {"encoder_layers": 3, "encoder_attention_heads": 2, "encoder_ffn_dim": 64}
    config = transformers.WhisperConfig(d_model=128, max_source_positions=20, **sizes)
    stock = shaken(transformers.models.whisper.modeling_whisper.WhisperEncoder(config))
    mel = torch.randn(2, 80, 40)
    expected = stock(mel, output_hidden_states=True).hidden_states[1:][:depth]
    assert_close(prepare(WhisperEncoder(stock.state_dict(), depth))(mel.mT), list(expected))


def test_dinov2(prepare, tmp_path):
    config = transformers.Dinov2Config(hidden_size=128, num_hidden_layers=3, num_attention_heads=2)
    stock, image = shaken(transformers.Dinov2Model(config)), torch.randn(2, 3 * PATCH, 5 * PATCH)
    states = stock(image[:, None].expand(-1, 3, -1, -1), output_hidden_states=True).hidden_states
    stock.save_pretrained(tmp_path)  # under the names that published files have
    tuned = prepare(DinoEncoder(load_file(tmp_path / "model.safetensors"), 2, (3, 5)))
    assert_close(tuned(image), [state[:, 1:] for state in states[1:3]])


@pytest.mark.parametrize("index", range(4))
def test_swin(index, prepare):
    encoder = transformers.ClapAudioModel(transformers.ClapAudioConfig(**HTSAT)).audio_encoder
    stock, (side, _) = shaken(encoder.layers[index]), encoder.input_resolutions[index]
    x = torch.randn(2, side * side, stock.dim)
    tensors = under(from_transformers(encoder.state_dict(), None), f"layers.{index}.")
    assert_close(prepare(SwinStage(tensors, side))(x), stock(x, (side, side))[0])
