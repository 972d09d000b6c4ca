"""Training the networks of search by example."""

import json

import numpy as np
import torch
from tones import ToneEncoder, curve_ensemble, write_tones

from amr_core.ensemble.members import Ensemble
from amr_core.evidence.example_search import shipped_matcher, shipped_verifier
from amr_core.evidence.foreground import shipped_embedding
from amr_core.evidence.matcher import MATCHER, Matcher
from amr_core.evidence.verifier import VERIFIER, Verifier
from amr_core.evidence.whitening import WHITENING, Whitening
from amr_core.runtime.devices import CPU
from amr_core.runtime.weights import load_weights
from amr_core.training.loop import Schedule
from amr_core.training.matcher.steps import ExamplesRecipe, train_example_search
from amr_core.training.matcher.train import Sample, train_verifier
from amr_core.training.soundscapes.bank import ClipBank
from amr_core.training.soundscapes.clip_list import read_manifest


def test_the_step_writes_weights_for_its_encoder(tmp_path):
    rows = []
    for number in range(12):
        pitch, label = [("low", "dog"), ("middle", "siren"), ("high", "crickets")][number % 3]
        write_tones(tmp_path / f"{number}.wav", 3, [(pitch, 0, 2 + number / 40)], seed=number)
        rows.append({"path": f"{number}.wav", "labels": [label]})
    (clips := tmp_path / "clips.jsonl").write_text("\n".join(map(json.dumps, rows)))
    bank = ClipBank(read_manifest(clips), "all", tmp_path)
    schedules = dict.fromkeys(("timbre", "matcher", "verifier"), Schedule(epochs=1, batch=8))
    recipe = ExamplesRecipe(
        collections=3, tuning_collections=1, matcher_queries=6, verifier_queries=3, **schedules
    )
    ensemble = Ensemble(curve_ensemble(), CPU)
    train_example_search(recipe, lambda _: bank, ToneEncoder(), ensemble, tmp_path, tmp_path)
    assert load_weights(tmp_path / WHITENING, "whitening", Whitening).config["encoder"] == "tones-1"
    # These fail too if the shipped weights were not trained again after a change to the features.
    for name, network, shipped in (
        (MATCHER, Matcher, shipped_matcher()),
        (VERIFIER, Verifier, shipped_verifier()),
    ):
        path = tmp_path / name
        assert load_weights(path, path.stem, network).config == shipped.config


def test_the_verifier_counts_absent_sounds_as_much_as_present_ones():
    present = Sample(torch.zeros(1, 2), torch.ones(1), is_present=True)
    absent = Sample(torch.zeros(1, 2), torch.zeros(1), is_present=False)
    schedule = Schedule(epochs=30, batch=50, rate=0.1, clip=1, cosine=True)
    verifier = train_verifier([present] * 90 + [absent] * 10, schedule)
    np.testing.assert_allclose(verifier(present.inputs).sigmoid().item(), 0.5, atol=0.1)


def test_the_shipped_whitening_belongs_to_the_shipped_adapter(retriever):
    """If this fails, copy all of what `amr train shipped` made into weights/."""
    assert shipped_embedding(retriever.encoder.identity).whitening
