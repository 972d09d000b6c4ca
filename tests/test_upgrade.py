"""What earlier releases stored still opens. They wrote the files in `released/` themselves."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from amr_core import AmrError, Archive, Retriever
from amr_core.encoders.retired import retired, with_retired
from amr_core.ensemble.manifest import Manifest
from amr_core.ensemble.rescoring import Rescorer, span_features
from amr_core.evidence.reading import reading_of
from amr_core.query.grammar import parse
from amr_core.runtime.digests import file_digest

FIRST, SECOND = (Path(__file__).parent / "released" / release for release in ("0.1", "0.2"))
ADAPTERS = {FIRST: "builtin-f3e0b645a3d064cf", SECOND: "builtin-778afc4202578154"}
AUDIO = {FIRST: FIRST / "beep.flac", SECOND: SECOND / "yard.ogg"}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    for release in ADAPTERS:
        shutil.copytree(release / "index", tmp_path / "index", dirs_exist_ok=True)
    monkeypatch.setenv("AMR_CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def no_encoding(monkeypatch):
    monkeypatch.setattr("amr_core.features.cache.encode_file", None)


def test_retired_adapters_are_named_by_their_identity():
    assert {f"builtin-{file_digest(path)[:16]}" for path in retired().values()} == set(retired())


@pytest.mark.parametrize("name", ["builtin", "builtin-0.1"])
def test_a_joined_encoder_gets_its_retired_part(name):
    identity = f"{ADAPTERS[FIRST]}+ms-clap-0123456789abcdef/ms-clap-0123456789abcdef"
    assert with_retired(f"{name}+ms-clap/ms-clap", identity) == f"{ADAPTERS[FIRST]}+ms-clap/ms-clap"


@pytest.mark.parametrize("encoder", [None, "builtin"])
def test_an_ensemble_finds_the_encoder_and_the_index_that_it_was_made_with(encoder, no_encoding):
    retriever = Retriever(encoder, ensemble=FIRST)
    result = retriever.search(retriever.encode(AUDIO[FIRST]), "a beep")
    head, curve = (np.sort(member.spans, axis=0) for member in result.members)
    assert result.encoder == ADAPTERS[FIRST]
    np.testing.assert_allclose(head, [[0.51, 1.14, 0.135], [0.87, 1.98, 0.136]], atol=0.01)
    np.testing.assert_allclose(curve, [[0.985, 2.022, 0.955]], atol=0.01)


@pytest.mark.parametrize("release", ADAPTERS, ids=lambda path: path.name)
def test_a_retired_adapter_gives_the_frames_that_it_gave(release, cache):
    retriever = Retriever(ADAPTERS[release])
    stored = retriever.encode(AUDIO[release]).frames.astype(float)
    retriever.cache = type(retriever.cache)(cache / "empty")
    assert np.vecdot(stored, retriever.encode(AUDIO[release]).frames).min() > 0.99


def test_indexing_again_moves_to_the_new_encoder_and_loses_nothing(retriever):
    assert Archive(Retriever(retriever.encoder), [AUDIO[FIRST]]).index().encoded == 1
    assert Archive(Retriever(ADAPTERS[FIRST]), [AUDIO[FIRST]]).index().unchanged == 1


def test_evidence_and_scores_are_those_that_stored_weights_learnt_from(monkeypatch, no_encoding):
    """If this fails, a channel has changed: that needs a new EVIDENCE_VERSION and a migration."""
    monkeypatch.setenv("AMR_FLOAT32", "1")
    expected, retriever = (
        np.load(SECOND / "expected.npz"),
        Retriever(ADAPTERS[SECOND], None, SECOND),
    )
    query = parse("a dog barks then a man speaks without rain")
    recording = retriever.encode(AUDIO[SECOND])
    reading = reading_of(recording, query, None, expected["logits"])
    np.testing.assert_allclose(reading.evidence.frames, expected["frames"], atol=3e-3)
    np.testing.assert_allclose(reading.evidence.tokens(slice(None)), expected["tokens"], atol=1e-5)

    members, rescorer = retriever.ensemble.members(reading), retriever.ensemble.rescorer
    fused = retriever.ensemble.fuse(members)
    np.testing.assert_allclose(fused.spans, expected["fused"], atol=2e-3)
    features = span_features(fused, members, reading.evidence)
    np.testing.assert_allclose(features, expected["features"], atol=0.01)
    scores = rescorer.probabilities(rescorer.merit(fused, members, reading.evidence))
    np.testing.assert_allclose(scores, expected["scores"], atol=2e-3)


def test_portable_heads_of_the_last_release_search_under_the_new_encoder(retriever):
    old = Retriever(retriever.encoder, ensemble=SECOND)
    best = old.search(old.encode(AUDIO[SECOND]), "a dog barks").moments[0]
    np.testing.assert_allclose([best.start, best.end], [2, 5.1], atol=0.5)


def test_a_version_1_ensemble_uses_the_adapter_that_was_trained_beside_it(tmp_path):
    folder = shutil.copytree(SECOND, tmp_path / "run")
    shutil.copy(retired()[ADAPTERS[FIRST]], folder / "encoder.safetensors")
    assert Retriever(ensemble=folder).encoder.identity == ADAPTERS[FIRST]
    Manifest.load(folder).save(tmp_path / "copy")
    assert json.loads((tmp_path / "copy/ensemble.json").read_text())["version"] == 2
    assert Retriever(ensemble=tmp_path / "copy").encoder.identity == ADAPTERS[FIRST]


def test_weights_that_learnt_from_other_evidence_are_refused(tmp_path, retriever):
    folder = shutil.copytree(SECOND, tmp_path / "run")
    Rescorer(3, evidence=99).save(folder / "rescorer.safetensors")
    with pytest.raises(AmrError, match="newer release"):
        Retriever(retriever.encoder, ensemble=folder)
