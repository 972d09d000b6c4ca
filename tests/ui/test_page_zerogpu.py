"""ZeroGPU's rules, against a stand-in for `spaces` that runs each call in a forked worker."""

import importlib
import multiprocessing
import os
import pickle
import pkgutil
import sys
from functools import cached_property
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from page_tones import ToneEncoder, tone_retriever, write_tones

from amr_core import AmrError
from amr_core.encoders import ENCODERS
from amr_core.features.encoding import encode_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="ZeroGPU forks, on Linux.")


class LazyEncoder(ToneEncoder):
    @cached_property
    def audio_tower(self):
        return os.getpid()

    def embed_audio(self, windows):
        assert self.audio_tower == os.getppid(), "loaded in the parent, run in the worker"
        return super().embed_audio(windows)


@pytest.fixture
def durations():
    return []


@pytest.fixture
def zerogpu(monkeypatch, durations):
    def gpu(duration):
        def decorate(function):
            def call(*arguments):
                durations.append(duration(*arguments))
                ours, theirs = multiprocessing.Pipe()

                def work():
                    torch.set_num_threads(1)  # the parent's thread pool does not survive a fork
                    theirs.send(function(*pickle.loads(pickle.dumps(arguments))))

                multiprocessing.get_context("fork").Process(target=work, daemon=True).start()
                theirs.close()
                return ours.recv()

            return call

        return decorate

    monkeypatch.setitem(sys.modules, "spaces", SimpleNamespace(GPU=gpu))
    module = importlib.import_module("amr_core.ui.zerogpu")
    monkeypatch.setattr(module, "load_encoder", lambda name, checkpoint, device: LazyEncoder(name))
    yield module
    del sys.modules[module.__name__]


def test_the_worker_encodes_once_and_the_parent_caches(zerogpu, durations, tmp_path):
    retriever, path = tone_retriever("lent"), write_tones(tmp_path / "a.wav", 300, [("low", 200)])
    encode = zerogpu.encoding_on_gpu([retriever])
    first, second = (encode(retriever, path, lambda done, expected: None) for _ in range(2))
    assert durations == [11]
    assert np.array_equal(first.frames, encode_file(path, retriever.encoder).frames)
    assert retriever.search(second, "low").moments[0].start == pytest.approx(200, abs=0.1)


def test_a_bad_file_is_refused_before_it_costs_quota(zerogpu, durations, tmp_path):
    (path := tmp_path / "notes.wav").write_text("These are not samples.")
    retriever = tone_retriever()
    with pytest.raises(AmrError, match="not an audio or video file"):
        zerogpu.encoding_on_gpu([retriever])(retriever, path, print)
    assert durations == []


@pytest.mark.parametrize("name", ENCODERS)
def test_every_encoder_has_an_audio_network_that_is_loaded_ahead(name):
    assert hasattr(pkgutil.resolve_name(ENCODERS[name]), "audio_tower")
