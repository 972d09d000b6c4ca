"""Pruning, and the evaluate, fuse and prune commands."""

import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from amr_core.cli import app
from amr_core.core.errors import AmrError
from amr_core.ensemble.manifest import Manifest, MemberSpec
from amr_core.evaluation.metrics import METRICS
from amr_core.evaluation.pruning import fused_score, prune
from amr_core.formats.predictions import Prediction, read_predictions, write_predictions

TRUTHS = [np.array([[0.0, 10]])] * 2
RIGHT, WRONG, SILENT = np.array([[0, 10, 0.5]]), np.array([[50, 60, 0.9]]), np.empty((0, 3))
# Each twin is needless while the other stays; only `other` finds the second query.
MEMBERS = {
    "twin": [RIGHT, SILENT],
    "twin.2": [RIGHT, SILENT],
    "noise": [WRONG, WRONG],
    "other": [SILENT, RIGHT],
}
WEIGHTS = dict.fromkeys(MEMBERS, 1.0)


def amr(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """Members' predictions, labels that favour the twins, and labels that favour the noise."""
    monkeypatch.chdir(tmp_path)
    for name, member in MEMBERS.items():
        rows = [Prediction(qid, "dog", "a", spans) for qid, spans in enumerate(member)]
        write_predictions(tmp_path / f"members/{name}.jsonl", rows)
    for name, window in {"val": "0,10", "test": "50,60"}.items():
        table = f"qid,file,start,end,label\n1,{name},{window},cat\n0,{name},{window},dog\n"
        (tmp_path / f"{name}.csv").write_text(table)


def test_pruning_drops_noise_and_one_twin_but_not_both():
    pruned = prune(MEMBERS, WEIGHTS, TRUTHS, 0.65, per_pass=4)
    assert pruned.survivors == ("twin.2", "other")
    first, second, last = pruned.history
    assert (first.before, first.dropped, first.after) == (75, ("noise",), 100)
    assert first.without == {"twin": 50, "twin.2": 50, "noise": 100, "other": 50}
    assert second.without == {"twin": 100, "twin.2": 100, "other": 50}
    assert (second.dropped, last.dropped) == (("twin",), ())
    assert fused_score(MEMBERS, WEIGHTS, TRUTHS, names=pruned.survivors)["mAP"] == 100


def test_pruning_keeps_to_its_limits():
    assert len(prune(MEMBERS, WEIGHTS, TRUTHS, passes=1, per_pass=1).survivors) == 3
    assert len(prune(MEMBERS, WEIGHTS, TRUTHS, tolerance=100, per_pass=9).survivors) == 1


def test_evaluate_matches_queries_by_id():
    figures = json.loads(amr("evaluate", "members/twin.jsonl", "val.csv", "--format", "json"))
    assert figures == dict.fromkeys(METRICS, 50)
    assert amr("evaluate", "members/twin.jsonl", "val.csv").split()[:2] == ["R1@0.5", "50.00"]


def test_evaluate_with_analysis_and_report(tmp_path):
    (tmp_path / "a&b.csv").write_text("qid,file,start,end,label\n0,a,0,10,dog\n1,a,,,cat\n")
    command = ["evaluate", "members/twin.jsonl", "a&b.csv", "--analysis"]
    figures = json.loads(amr(*command, "--format", "json", "--report", "report.html"))
    assert (figures["auroc"], figures["intervals"]["mAP"]) == (100, [100, 100])
    assert figures["by_length"]["5-10 s"]["queries"] == 1
    assert "AUROC" in amr(*command)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<h1>twin.jsonl on a&amp;b.csv</h1>" in page
    assert 'id="recall"' in page and 'id="failures"' in page
    assert "plotly.js v" in page and "<script src" not in page


def test_evaluate_scores_each_member_and_names_the_worst_queries(tmp_path):
    (tmp_path / "two.csv").write_text("qid,file,start,end,label\n0,a,0,10,dog\n1,a,80,90,<b>cat\n")
    command = ["evaluate", "members/twin.jsonl", "two.csv", "--members", "members", "--analysis"]
    figures = json.loads(amr(*command, "--format", "json", "--report", "report.html"))
    assert (figures["members"]["twin"]["R1@0.7"], figures["members"]["noise"]["R1@0.7"]) == (50, 0)
    assert [(miss["query"], miss["first_hit"]) for miss in figures["worst"]] == [("<b>cat", None)]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<td>noise</td>" in page and "<td>&lt;b&gt;cat</td>" in page
    assert amr(*command).splitlines()[-1].split()[:3] == ["<b>cat", "a", "1"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], [[50, 60, 0.45], [0, 10, 0.25]]),
        (["--weights", "3,1"], [[0, 10, 0.375], [50, 60, 0.225]]),
        (["--method", "nms"], [[50, 60, 0.9], [0, 10, 0.5]]),
        (["--submission"], [[50, 60, 1], [0, 10, 0.5]]),
    ],
)
def test_fuse_command(tmp_path, options, expected):
    amr("fuse", "members/twin.jsonl", "members/noise.jsonl", "--out", "fused.jsonl", *options)
    first, _ = read_predictions(tmp_path / "fused.jsonl")
    assert (first.qid, first.query, first.spans.tolist()) == (0, "dog", expected)


def test_prune_command_chooses_on_one_set_and_reports_on_the_other():
    command = ["prune", "members", "val.csv", "--test", "members", "test.csv"]
    found = json.loads(amr(*command, "--format", "json"))
    assert found["survivors"] == ["other", "twin"]
    assert [found["validation"][stage]["mAP"] for stage in ("before", "after")] == [75, 100]
    assert [found["test"][stage]["mAP"] for stage in ("before", "after")] == [75, 0]
    assert amr(*command).splitlines()[-1].split()[:4] == ["test,", "after", "2", "0.00"]


def test_prune_writes_a_copy_of_the_ensemble_and_uses_its_weights(tmp_path):
    specs = [
        MemberSpec(name=name, family="base", head="head", weight=weight)
        for name, weight in {"twin": 2, "other": 2, "noise": 0.5}.items()
    ]
    (tmp_path / "head").write_text("weights")
    Manifest(members=specs, fusion_iou=0.6).save(tmp_path)
    printed = amr("prune", "members", "val.csv", "--ensemble", ".", "--out", "small")
    assert "Pass 1: mAP 100.00 to 100.00, dropped noise" in printed
    small = Manifest.load(tmp_path / "small")
    assert (small.members, small.fusion_iou) == (specs[:2], 0.6)
    assert (tmp_path / "small/head").read_text() == "weights"
    assert Manifest.load(tmp_path).members == specs


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fuse members/twin.jsonl --out x --weights one", "Write the weights as"),
        ("fuse members/twin.jsonl --out x --weights 1,1", "one weight for each"),
        ("fuse members/twin.jsonl --out x --weights 0", "above 0"),
        ("fuse members/twin.jsonl --out x --iou 65", "between 0 and 1"),
        ("fuse logits.jsonl --out x", "scores from 0 to 1"),
        ("evaluate val.csv members/twin.jsonl", "line 1: found no 'relevant_windows'"),
        ("prune nowhere val.csv", "is not a folder with"),
        ("prune members val.csv --out x", "--ensemble"),
    ],
)
def test_mistakes_get_one_sentence_and_write_nothing(tmp_path, command, message):
    write_predictions(tmp_path / "logits.jsonl", [Prediction(0, "", "", np.array([[0, 1, -3]]))])
    with pytest.raises(AmrError, match=message):
        amr(*command.split())
    assert not (tmp_path / "x").exists()


def test_scoring_and_exports_never_import_torch():
    script = """
import sys
import amr_core.audio.clips, amr_core.formats.exports
from amr_core.cli import app
for command in ("evaluate members/twin.jsonl val.csv --report r.html",
                "fuse members/twin.jsonl --out f.jsonl", "prune members val.csv"):
    app(command.split(), standalone_mode=False)
print("torch" in sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.splitlines()[-1] == "False"
