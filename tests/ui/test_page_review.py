"""Verdicts, search by example and the truth lane, in a real browser."""

import json
import re

import pytest
from page_tones import write_tones
from playwright.sync_api import expect
from pytest import approx
from tones import PITCHES

pytestmark = pytest.mark.filterwarnings("ignore:::gradio.queueing")


def column(rows, name):
    return [float(row[name]) if name in ("start", "end") else row[name] for row in rows]


@pytest.fixture
def low(visit, scene):
    """Two matches, listed by time."""
    tab = visit()
    tab.upload(scene)
    tab.search("a low tone")
    tab["#sort"].select_option("time")
    return tab


def test_a_verdict_plays_the_next_and_exports_follow(low, tmp_path):
    tab = low
    tab.press("n")
    assert tab.played() == approx((3, PITCHES["low"], 53), rel=0.03)
    tab.press("y")
    expect(tab["#found"]).to_have_text("1 moment")
    rows = tab.table("CSV", tmp_path)
    assert (column(rows, "start"), rows[0]["verdict"]) == (approx([50], abs=0.1), "accepted")
    assert column(tab.table("Verdicts", tmp_path), "verdict") == ["rejected", "accepted"]

    tab["#threshold"].fill("1")  # what is accepted stays, whatever its score
    assert tab.export("Audacity", tmp_path).read_text().count("a low tone") == 1
    tab["#threshold-reset"].click()
    tab.press("u", "u")
    expect(tab["#moments :is(.accepted, .rejected)"]).to_have_count(0)
    assert len(tab.table("CSV", tmp_path)) == 2
    tab.press("Control+Shift+Z")
    expect(tab.rows.first).to_have_class(re.compile("rejected"))


def test_edges_are_dragged_moments_added_and_relabelled_and_the_review_saved(
    low, visit, scene, tmp_path
):
    tab = low
    tab.drag(8.1, 10.1)  # from the handle at the first moment's end
    assert tab.times() == approx([5, 10], abs=0.2)
    tab.drag(40, 42)
    tab.press("a", "l")
    tab["#label"].fill("a hum")
    tab.press("Enter")
    tab.page.get_by_text("NMS").click()  # which moves the candidates under the marks
    rows = tab.table("CSV", tmp_path)
    assert column(rows, "end") == approx([10, 42, 53], abs=0.3)
    assert column(rows, "query") == ["a low tone", "a hum", "a low tone"]
    assert column(rows, "verdict") == ["accepted", "added", ""]

    review = tab.export("Review", tmp_path)
    assert json.loads(review.read_bytes())["version"] == 1 and "token" not in review.read_text()
    other = visit()
    other.drop(review)
    expect(other.rows).to_have_count(2)  # the marks, before there is any recording
    other.pick("Reopen", write_tones(tmp_path / "other.au", 10, []))
    expect(other.notices).to_contain_text("other.au is not the file that was open")
    other.pick("Reopen", scene)
    other.wait_for_answer("a low tone")
    assert other.table("CSV", tmp_path) == rows


def test_verdicts_rerank_the_rest(visit, tmp_path):
    pitches = ["low", "high"] * 4
    tab = visit()
    tab.upload(write_tones(tmp_path / "a.wav", 80, zip(pitches, range(2, 80, 10), strict=True)))
    tab.search("a low or high tone")
    tab["#sort"].select_option("time")
    expect(tab["#found"]).to_have_text("8 moments")
    tab.press("y")
    tab.press("n")
    rows = tab.table("CSV", tmp_path)
    assert column(rows, "start") == approx([2, 22, 42, 62], abs=0.2)
    expect(tab["#found"]).to_have_text("4 moments")


def test_a_stretch_a_clip_and_a_taught_sound_find_more_like_them(visit, scene, tmp_path):
    def starts():
        return sorted(tab.bars()[-1])

    tab = visit()
    tab.upload(scene)
    tab.drag(5, 8)
    tab.press("m")
    expect(tab["#notes"]).to_contain_text("like 1 example")
    assert starts() == approx([5, 50], abs=0.3)
    sound = tab.export("Taught sound", tmp_path)

    tab.pick("By example", write_tones(tmp_path / "beep.wav", 3, [("high", 0)]))
    tab.wait_for_answer("like beep.wav")
    assert starts() == approx([28.5], abs=0.3)

    tab.upload(write_tones(tmp_path / "next.wav", 30, [("high", 4), ("low", 17)]))
    tab.drop(sound)
    expect(tab["#found"]).to_have_text("1 moment")
    assert starts() == approx([17], abs=0.3)


def test_labels_give_a_truth_lane_in_the_page_and_in_a_plot(
    low, visit, scene, amr, tones, tmp_path
):
    def check(tab):
        expect(tab["#truth-tally .tag"]).to_have_text(["1 hit", "1 miss", "1 false"])
        assert tab.bars("truth") == [[5, 15]] and tab.bars("truth", "text") == [["hit", "miss"]]
        assert tab.bars("label") == [[28.5]]
        expect(tab["#truth-notices"]).to_contain_text("are shown on scene.au")
        expect(tab.rows.filter(has_text="false")).to_contain_text("0:50")
        ious = [float(text.split()[1]) for text in tab[".iou"].all_inner_texts()]
        assert len(ious) == 5 and max(ious) == approx(0.5, abs=0.03)
        tab["#threshold"].fill("1")
        expect(tab["#truth-tally .tag"]).to_have_text(["0 hits", "2 misses", "0 false"])

    (labels := tmp_path / "labels.txt").write_text("5\t8\tLow\n15\t18\tLow\n28.5\t31.5\tbeep\n")
    low.drop(labels)
    check(low)
    low["#threshold-reset"].click()
    low["#truth-label"].select_option("beep")
    expect(low["#truth-tally .tag"]).to_have_text(["0 hits", "1 miss", "2 false"])

    tones.ensemble.manifest.save(ensemble := tmp_path / "ensemble")
    options = "--encoder", "tones", "--ensemble", ensemble, "--truth", labels
    amr("search", "a low tone", scene, *options, "--plot", plot := tmp_path / "a.html")
    check(visit(at=plot.as_uri()))
