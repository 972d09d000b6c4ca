"""No command destroys an input or earlier work, and outputs keep what they are."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from tones import curve_ensemble, write_tones

from amr_core import AmrError
from amr_core.ensemble.manifest import Manifest, MemberSpec

TONES = "--encoder tones --ensemble curves"


def ensemble(folder, weights):
    folder.mkdir()
    (folder / "head").write_text(weights)
    specs = [MemberSpec(name=name, family="base", head="head") for name in "ab"]
    Manifest(members=specs).at(folder).save(folder)


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    write_tones(Path("rec/a.wav"), 6, [("low", 2, 4)])
    Path("rec/a.txt").touch()
    row = {"qid": 1, "query": "low", "vid": "a"}
    Path("labels.jsonl").write_text(json.dumps(row | {"relevant_windows": [[2, 4]]}))
    Path("other.jsonl").write_text(json.dumps(row | {"relevant_windows": [[1, 4]]}))
    Path("page.html").write_text("<!doctype html><title>My page</title>")
    Path("members").mkdir()
    for name in "ab":
        Path(f"members/{name}.jsonl").write_text(
            json.dumps(row | {"pred_relevant_windows": [[2, 4, 0.5]]})
        )
    Path("link").symlink_to("members/a.jsonl")
    os.link("members/a.jsonl", "hard")
    curve_ensemble().save(Path("curves"))
    ensemble(Path("first"), "some weights")
    ensemble(Path("second"), "other weights")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("evaluate members/a.jsonl labels.jsonl --report labels.jsonl", "is an input"),
        ("evaluate members/a.jsonl labels.jsonl --report members/b.jsonl", "other work"),
        ("evaluate members/a.jsonl labels.jsonl --report page.html", "other work"),
        ("evaluate members/a.jsonl rec --report rec/a.txt", "other work"),
        (f"predict labels.jsonl --audio rec --out rec/a.wav {TONES}", "other work"),
        (f"predict labels.jsonl --audio rec --out other.jsonl {TONES}", "other work"),
        (f"predict labels.jsonl --audio rec --out rec {TONES}", "is a folder"),
        (f"predict labels.jsonl --audio rec --out page.html/x {TONES}", "is a file"),
        ("fuse members/a.jsonl members/b.jsonl --out members/a.jsonl", "is an input"),
        ("fuse members/a.jsonl --out link", "is an input"),
        ("fuse members/a.jsonl --out hard", "is an input"),
        ("fuse members/a.jsonl --out rec/a.wav", "other work"),
        ("prune members labels.jsonl --ensemble first --out first", "is an input"),
        ("prune members labels.jsonl --ensemble first --out first/ensemble.json", "is an input"),
        ("prune members labels.jsonl --ensemble first --out second", "other work"),
        ("prune members labels.jsonl --ensemble first --out second/new.json", "other work"),
        ("prune members labels.jsonl --ensemble first --out curves", "other work"),
        (f"search low rec/a.wav --plot rec/a.wav {TONES}", "is an input"),
        (f"search low rec/a.wav --plot page.html {TONES}", "other work"),
        (f"search low rec/a.wav --clips page.html {TONES}", "is a file"),
    ],
)
def test_an_output_that_would_destroy_something_is_refused(amr, command, cause):
    before = contents()
    status, out, error = amr(*command.split())
    assert (status, out) == (1, "") and cause in error
    assert contents() == before


@pytest.mark.parametrize(
    "command",
    [
        "evaluate members/a.jsonl labels.jsonl --report new",
        f"predict labels.jsonl --audio rec --out new --members all {TONES}",
        "fuse members/a.jsonl --out new",
        "prune members labels.jsonl --ensemble first --out new",
        f"search low rec/a.wav --plot new {TONES}",
    ],
)
def test_a_command_can_be_run_again(amr, command):
    assert [amr(*command.split())[0] for _ in range(2)] == [0, 0]


def test_saving_an_ensemble_never_replaces_another():
    before = contents()
    with pytest.raises(AmrError, match="other work"):
        Manifest.load(Path("first")).save(Path("second"))
    assert contents() == before


def test_an_output_keeps_its_link_and_its_mode(amr):
    Path("members/a.jsonl").chmod(0o640)
    assert amr("fuse", "members/b.jsonl", "--out", "link", "--submission")[0] == 0
    assert Path("link").is_symlink() and Path("link").stat().st_mode & 0o777 == 0o640
    assert "[[2.0, 4.0]]" in Path("members/a.jsonl").read_text()


def test_a_pipe_is_written_to(amr):
    os.mkfifo(pipe := Path("pipe"))
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_text)
        assert amr("fuse", "members/a.jsonl", "--out", pipe)[0] == 0
    assert pipe.is_fifo() and json.loads(received.result())["qid"] == 1


def test_redirected_standard_output_is_appended_to():
    command = [sys.executable, "-m", "amr_core", "fuse", "members/a.jsonl", "--out", "/dev/stdout"]
    with Path("page.html").open("a") as log:
        subprocess.run(command, stdout=log, check=True)
    assert "</title>{" in Path("page.html").read_text()
