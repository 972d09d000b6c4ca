"""The fast forward passes give what the plain ones do."""

import threading

import pytest
import torch
import transformers
from torch.nn import functional as F

from amr_core.encoders.builtin.backbones import WINDOW, Dino, Whisper
from amr_core.runtime.fast_layers import attention
from amr_core.runtime.hub import MODEL_FILES, fetch
from amr_core.runtime.threads import thread_map

CPU = torch.device("cpu")


@pytest.fixture
def window(monkeypatch):
    monkeypatch.setenv("AMR_FLOAT32", "1")
    torch.manual_seed(0)
    with torch.no_grad():
        yield torch.randn(1, WINDOW) * torch.rand(100).repeat_interleave(WINDOW // 100) ** 4


def test_whisper_matches_transformers(window):
    ours = Whisper("openai/whisper-base", CPU)
    model = transformers.WhisperModel.from_pretrained(fetch("openai/whisper-base", *MODEL_FILES))
    model = model.encoder.float()
    model.config.max_source_positions = model.embed_positions.num_embeddings = 500
    layers = model(ours.log_mel(window), output_hidden_states=True).hidden_states[1:]
    expected = torch.cat([F.avg_pool1d(F.layer_norm(x, [512]).mT, 5).mT for x in layers], dim=-1)
    torch.testing.assert_close(ours(window)[..., : 6 * 512], expected, atol=1e-3, rtol=0)


def test_dino_matches_transformers(window):
    ours = Dino("facebook/dinov2-small", CPU)
    model = transformers.AutoModel.from_pretrained(fetch("facebook/dinov2-small", *MODEL_FILES))
    image = ours.image(window)[:, None].expand(-1, 3, -1, -1)
    tokens = model(image, output_hidden_states=True).hidden_states[Dino.TAPS[-1]][0, 1:]
    lowest_band = F.layer_norm(tokens, [384]).view(Dino.ROWS, Dino.COLUMNS, -1)[4:].mean(0)
    torch.testing.assert_close(ours(window)[0, :, -384:], lowest_band, atol=1e-3, rtol=0)


@pytest.mark.parametrize("offset", [0, 500, -500], ids=["usual", "overflow", "underflow"])
def test_attention_in_bfloat16_holds_at_any_size_of_score(offset):
    torch.manual_seed(0)
    parts = torch.randn(3, 2, 4, 30, 16).bfloat16()
    bias = torch.full((2, 1, 1, 30), float(offset)).index_fill(3, torch.arange(5), -torch.inf)
    expected = F.scaled_dot_product_attention(*parts.float(), bias)
    torch.testing.assert_close(
        attention(*parts, bias.bfloat16()).float(), expected, atol=0.03, rtol=0
    )


def test_workers_keep_the_order_and_leave_other_threads_their_cores():
    def work(item):
        inner = thread_map(abs, [-item, -item], CPU)  # must not wait for a free worker
        return sum(inner), torch.get_num_threads()

    cores, seen = torch.get_num_threads(), []
    assert list(thread_map(work, range(50), CPU)) == [(2 * item, 1) for item in range(50)]
    (thread := threading.Thread(target=lambda: seen.append(torch.get_num_threads()))).start()
    thread.join()
    assert seen == [cores] == [torch.get_num_threads()]


def test_workers_take_only_a_few_items_ahead():
    items = iter(range(10_000))
    next(thread_map(abs, items, CPU))
    assert next(items) <= 2 * torch.get_num_threads() + 1
