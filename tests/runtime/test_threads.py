"""Work in threads, and what it must leave as it was."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from tiny_encoders import write_checkpoint
from tones import ToneEncoder
from torch import nn

from amr_core.encoders import build_encoder, sample
from amr_core.encoders.builtin.sentences import SentenceEncoder
from amr_core.encoders.checkpoint import restore
from amr_core.query.paraphrases import Paraphraser
from amr_core.runtime.devices import CPU
from amr_core.runtime.threads import thread_map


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


def test_threads_take_turns_on_apples_gpu(monkeypatch):
    mps, busy = torch.device("mps"), threading.Lock()

    def use_gpu(_):
        assert busy.acquire(blocking=False)
        time.sleep(0.002)
        busy.release()

    encoder = SimpleNamespace(device=mps, embed_text=use_gpu, quantisable=False)
    monkeypatch.setattr(sample, "verified", lambda *_: encoder)
    embed_text = sample.verified_encoder(None, "cpu").embed_text
    with ThreadPoolExecutor(4) as pool:
        jobs = [lambda: list(thread_map(use_gpu, [1], mps)), lambda: embed_text(["a"])] * 8
        list(pool.map(lambda job: job(), jobs))


def test_overlapping_loads_leave_torch_as_it_was_and_load_once(tmp_path):
    folder = write_checkpoint("flam", tmp_path / "flam").parent
    encoders = [build_encoder("flam", folder, CPU, torch.float32) for _ in range(4)]
    before, interval = dict(vars(nn.init)), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            towers = list(pool.map(lambda encoder: encoder.text_tower, encoders * 2))
    finally:
        sys.setswitchinterval(interval)
    assert vars(nn.init) == before
    assert len(set(towers)) == len(encoders)


def test_a_load_leaves_other_threads_their_initialisation():
    def build():
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(lambda: nn.init.normal_(torch.zeros(9))).result().all()
        return nn.Linear(2, 2)

    tensors, state = nn.Linear(2, 2).state_dict(), torch.get_rng_state()
    restore(lambda: nn.Linear(2, 2), tensors)
    assert torch.get_rng_state().equal(state)
    restore(build, tensors)


@pytest.fixture
def default_dtypes(monkeypatch):
    """Each value to which the process's default dtype is set."""
    dtypes = []
    monkeypatch.setattr(torch, "set_default_dtype", dtypes.append)
    return dtypes


def test_loading_in_bfloat16_never_changes_the_default_dtype(default_dtypes, monkeypatch):
    monkeypatch.setattr("amr_core.encoders.builtin.sentences.KINDS", ())  # through transformers
    encoder = SentenceEncoder("sentence-transformers/all-MiniLM-L6-v2", CPU, torch.bfloat16)
    assert encoder.model.dtype == torch.bfloat16
    assert set(default_dtypes) <= {torch.float32}


def test_paraphrasing_touches_no_global_state(default_dtypes, monkeypatch, tmp_path):
    monkeypatch.setenv("AMR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(torch, "manual_seed", pytest.fail)
    paraphraser = Paraphraser("HuggingFaceTB/SmolLM2-135M-Instruct", ToneEncoder())
    paraphraser.encoder.dtype, state = torch.bfloat16, torch.get_rng_state()
    paraphraser("a low tone")
    assert torch.get_rng_state().equal(state) and set(default_dtypes) <= {torch.float32}
