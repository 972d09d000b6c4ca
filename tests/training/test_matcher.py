"""Training the matcher and the whitening."""

import json

from tones import write_tones

from amr_core.encoders import ENCODERS
from amr_core.evidence.matcher import MATCHER, Matcher, shipped_matcher
from amr_core.evidence.whitening import WHITENING, Whitening, shipped_whitening
from amr_core.runtime.weights import load_weights
from amr_core.training.matcher.__main__ import main


def test_the_command_writes_weights_for_its_encoder(tmp_path, monkeypatch):
    monkeypatch.setitem(ENCODERS, "tones", "tones:ToneEncoder")
    rows = []
    for number in range(12):
        pitch, label = [("low", "dog"), ("middle", "siren"), ("high", "crickets")][number % 3]
        write_tones(tmp_path / f"{number}.wav", 3, [(pitch, 0, 2 + number / 40)], seed=number)
        rows.append({"path": f"{number}.wav", "labels": [label], "split": "val"})
    (clips := tmp_path / "clips.jsonl").write_text("\n".join(map(json.dumps, rows)))
    main(clips, tmp_path, tmp_path / "work", collections=3, encoder="tones")
    assert load_weights(tmp_path / MATCHER, "matcher", Matcher).config == shipped_matcher().config
    assert load_weights(tmp_path / WHITENING, "whitening", Whitening).config["encoder"] == "tones-1"


def test_the_shipped_whitening_belongs_to_the_shipped_adapter(retriever):
    """If this fails, run `python -m amr_core.training.matcher --only-whitening`."""
    assert shipped_whitening(retriever.encoder.identity)
