"""What release 0.1 stored still opens. The files in `released/` were written by that release."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from amr_core import Retriever
from amr_core.archive import Archive

STORED = Path(__file__).parent / "released" / "0.1"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    shutil.copytree(STORED / "index", tmp_path / "index")
    monkeypatch.setenv("AMR_CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("encoder", [None, "builtin"])
def test_an_ensemble_finds_the_encoder_and_the_index_that_it_was_made_with(encoder, monkeypatch):
    monkeypatch.setattr("av.open", None)
    retriever = Retriever(encoder, ensemble=STORED)
    result = retriever.search(retriever.encode(STORED / "beep.flac"), "a beep")
    head, curve = (np.sort(member.spans, axis=0) for member in result.members)
    assert result.encoder == "builtin-0.1"
    np.testing.assert_allclose(head, [[0.51, 1.14, 0.135], [0.87, 1.98, 0.136]], atol=0.01)
    np.testing.assert_allclose(curve, [[0.985, 2.022, 0.955]], atol=0.01)


def test_the_old_encoder_gives_the_frames_that_it_gave(cache):
    retriever = Retriever("builtin-0.1")
    stored = retriever.encode(STORED / "beep.flac").frames.astype(float)
    retriever.cache.folder = cache / "empty"
    assert np.vecdot(stored, retriever.encode(STORED / "beep.flac").frames).min() > 0.99


def test_indexing_again_moves_to_the_new_encoder_and_loses_nothing(retriever, cache):
    assert Archive(Retriever(retriever.encoder), [STORED / "beep.flac"]).index().encoded == 1
    assert Archive(Retriever("builtin-0.1"), [STORED / "beep.flac"]).index().unchanged == 1
