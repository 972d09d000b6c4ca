"""Searching, playing and exporting, in a real browser."""

import json
import re
import zipfile

import pytest
import soundfile
from media import encode
from page_tones import RATE, served, tone_retriever, write_tones
from playwright.sync_api import expect
from pytest import approx
from tones import PITCHES

from amr_core.ensemble.candidates import CUTTERS
from amr_core.ensemble.fusion import DEFAULT_IOU
from amr_core.runtime.files import ASSETS

pytestmark = pytest.mark.filterwarnings("ignore:::gradio.queueing")

YARD = json.loads((ASSETS / "examples.json").read_bytes())[0]
MARKUP = "<img src=x onerror=alert(1)>"
HIGH = approx((3, PITCHES["high"], 31.5), rel=0.03)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    archive = tmp_path_factory.mktemp("archive")
    write_tones(archive / "20190522_030000.flac", 30, [("low", 5)])
    write_tones(archive / "deeper" / "20190522_060000.flac", 40, [("low", 4), ("high", 21)])
    (archive / "broken.mp3").write_text("not sound")
    return archive


@pytest.fixture(scope="module")
def address(tones, retriever, archive, tmp_path_factory):
    retrievers = [tones, retriever, tone_retriever("crowd", members=62)]
    with served(retrievers, tmp_path_factory.mktemp("uploads"), archive) as address:
        yield address


@pytest.fixture
def archive_tab(visit):
    tab = visit()
    tab.page.get_by_text("this server's archive").click()
    return tab


def is_known(times, query):
    (windows,) = (entry["windows"] for entry in YARD["queries"] if entry["query"] == query)
    return any(times == approx(window, abs=1) for window in windows)


def test_the_shipped_weights_name_and_find_the_sounds_of_an_upload_and_an_example(visit, retriever):
    tab = visit(retriever.encoder.name)
    expect(tab["#terms"]).to_have_text(retriever.encoder.terms)
    tab.upload(ASSETS / YARD["file"])
    tab["#suggestions button"].filter(has_text="a dog barks").click()
    tab.wait_for_answer("a dog barks")
    assert is_known(tab.times(), "a dog barks")

    tab["#threshold"].fill("1")
    expect(tab["#guess-list .details"].first).to_have_text(re.compile("sounds like .*dog"))
    tab["#close"].click()
    assert tab.page.evaluate("Object.keys(localStorage).filter(key => /^amr/.test(key))") == []
    tab.page.get_by_text(YARD["title"]).click()
    tab.wait_for_answer("a dog barks")
    assert is_known(tab.times(), "a dog barks")


def test_play_a_key_a_row_a_bar_and_a_lane_each_play_their_own_stretch(tab):
    tab["#play"].click()
    assert tab.played() == HIGH
    tab.page.mouse.click(*tab.point(".band.member:has([title^=plateaus])", 30))
    assert tab.played() == approx((3, PITCHES["high"], 31.5), rel=0.1)

    tab.search("a low tone")
    tab["#threshold"].click(position={"x": 40, "y": 8})  # must not keep the arrow keys
    threshold = tab["#threshold"].input_value()
    tab.press("ArrowDown")
    assert tab.played() == approx((3, PITCHES["low"], tab.times(0)[1]), rel=0.03)
    assert tab["#threshold"].input_value() == threshold
    tab.rows.nth(1).click()
    assert tab.played() == approx((3, PITCHES["low"], tab.times(1)[1]), rel=0.03)
    tab.page.mouse.click(*tab.point(".band.consensus", 30))
    assert tab.played() == HIGH
    tab.wait_for_answer("a high tone")
    assert tab["#playhead"].bounding_box()["x"] == approx(tab.point("#stage", 31.5)[0], abs=3)


def test_moments_play_at_the_right_time_past_the_hour(visit, tmp_path):
    tab = visit()
    tab.upload(write_tones(tmp_path / "long.flac", 3620, [("low", 65), ("high", 3605)]))
    tab.search("a high tone")
    expect(tab.rows.first).to_contain_text("1:00:05.0")
    assert tab.plot("Math.max(...plot.data.map(trace => trace.x.length))") < 3000
    tab.rows.first.click()
    assert tab.played() == approx((3, PITCHES["high"], 3608), rel=0.03)
    assert tab.page.inner_text("#clock") == "1:00:08.0"
    start, end = tab.view()
    assert 3500 < start < 3605 < 3608 < end


def test_the_tab_keeps_nothing_of_earlier_recordings(visit, tmp_path):
    tab, megabytes = visit(), []
    inspector = tab.page.context.new_cdp_session(tab.page)
    for number in range(6):
        tab.upload(write_tones(tmp_path / f"{number}.flac", 1800, [("low", 100 * number + 5)]))
        tab.search(f"low {number}")
        assert tab.times()[0] == approx(100 * number + 5, abs=0.3)
        tab.view()
        inspector.send("HeapProfiler.collectGarbage")
        usage = inspector.send("Runtime.getHeapUsage")
        megabytes.append((usage["usedSize"] + usage.get("backingStorageSize", 0)) / 1e6)
    assert megabytes[-1] < megabytes[1] + 4 < 100


def test_each_query_has_its_threshold_and_guesses_lie_under_it(tab, scene, tmp_path):
    tab.search("a low tone")
    tab.page.context.set_offline(True)  # the threshold needs no server
    tab["#threshold"].fill("0.2")
    assert len(tab.bars()[1]) == 2
    tab.page.context.set_offline(False)
    tab["#threshold"].fill("1")
    expect(tab["#moments"]).to_contain_text("Nothing matches.")
    assert tab.bars() == [[approx(28.5, abs=0.1)], []]
    assert [row["query"] for row in tab.table("CSV", tmp_path)] == ["a high tone"]
    tab["#guess-list .moment"].first.click()
    assert tab.played()[:2] == approx((3, PITCHES["low"]), rel=0.03)
    tab["#threshold-reset"].click()
    tab["#sort"].select_option("time")
    assert [tab.times(0)[0], tab.times(1)[0]] == approx([5, 50], abs=0.1)

    tab["#threshold"].fill("1")
    tab[".band.family input"].first.uncheck()
    tab.upload(write_tones(tmp_path / "next.wav", 10, [("low", 2)]))
    tab.search("a low tone")
    expect(tab["#threshold-value"]).to_have_text("0.30")
    expect(tab["#tally"]).to_contain_text("of 5")


def test_other_wordings_make_a_query_of_their_own(tab, tmp_path):
    tab.search("a high tone | a high beep")
    expect(tab["#notes"]).to_contain_text("a high beep")
    names = {row["query"] for row in tab.table("CSV", tmp_path)}
    assert names == {"a high tone", "a high tone | a high beep"}


def test_switching_members_and_fusion_redraws_the_consensus(tab, tmp_path):
    page = tab.page
    voter = tab["#vote-spans .name"].first.inner_text()
    votes = int(page.inner_text("#tally").split()[0])
    page.get_by_label(voter, exact=True).uncheck()
    expect(tab["#tally"]).to_have_text(f"{votes - 1} of 4")
    expect(tab["#vote-spans"]).not_to_contain_text(voter)
    (row,) = tab.table("CSV", tmp_path)
    assert (row["threshold"], row["fusion"]) == ("0.3", f"wbf at IoU {DEFAULT_IOU}")
    assert len(names := row["member_names"].split()) == 4 and voter not in names

    page.click("#reset")
    expect(tab["#tally"]).to_have_text(f"{votes} of 5")
    averaged = page.inner_text("#moments .score")
    page.get_by_text("NMS").click()
    expect(tab["#moments .score"].first).not_to_have_text(averaged)
    page.fill("#iou", "1")
    expect(tab["#tally"]).to_have_text("1 of 5")
    expect(tab["#non-voters"]).to_contain_text("4 members did not vote")

    for family in tab[".band.family input"].all():
        family.uncheck()
    expect(tab["#moments"]).to_contain_text("Every member is switched off.")


def test_sixty_two_members_fit_a_screen_after_a_change_of_encoder(tab):
    tab.page.select_option("#encoder", "crowd")
    expect(tab["#tally"]).to_contain_text("of 62")
    tab.settle()
    assert tab.times() == approx([28.5, 31.5], abs=0.2)
    assert tab["#stage"].bounding_box()["height"] < 500
    tab.page.click("#fold-steps")
    expect(tab[".band.member"].nth(62 // len(CUTTERS) - 1)).to_be_visible()


def test_on_a_phone_a_swipe_pans_a_pinch_zooms_and_all_is_within_reach(tab):
    tab.page.set_viewport_size({"width": 360, "height": 740})
    touch = tab.page.context.new_cdp_session(tab.page)
    touch.send("Emulation.setTouchEmulationEnabled", {"enabled": True, "maxTouchPoints": 2})
    expect(tab[".band.member"]).to_have_count(0)
    tab[".band.curves"].scroll_into_view_if_needed()

    def gesture(*fingers):
        places = [[tab.point(".band.curves", time) for time in finger] for finger in fingers]
        for kind, step in (("touchStart", 0), ("touchMove", 1), ("touchMove", 1)):
            points = [{"x": p[step][0], "y": p[step][1], "id": n} for n, p in enumerate(places)]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    gesture((20, 10), (40, 50))
    assert tab.view() == approx([15, 45], abs=0.5)
    gesture((40, 35))
    assert tab.view() == approx([20, 50], abs=0.5)
    gesture((25, 30), (45, 40))
    assert tab.view() == approx([0, 60], abs=0.5)

    assert tab.page.evaluate("document.documentElement.scrollWidth") == 360
    assert tab[".band.family input"].first.bounding_box()["width"] >= 20
    assert tab[".band .name"].evaluate_all("all => all.every(n => n.scrollWidth <= n.clientWidth)")
    tab.ask(" ")
    tab["#fusion"].scroll_into_view_if_needed()
    expect(tab[".notice"]).to_be_in_viewport()


def test_a_stretch_zooms_and_the_spectrograms_follow(tab):
    tab.drag(20, 40)
    tab.press("z")
    assert tab.view() == approx([15, 45], abs=0.2)
    tab.page.check("#spectrogram")
    assert tab.plot("plot.layout.images[0].x") == approx(15, abs=0.2)
    tab.press("0")
    assert tab.view() == [0, 60]

    tab["#show-grid"].click()
    brightest = """canvas => {
      const { data } = canvas.getContext('2d').getImageData(canvas.width / 2, 0, 1, 32);
      const greens = [...data].filter((_, at) => at % 4 === 1);
      return 1 - (greens.indexOf(Math.max(...greens)) + 0.5) / 32;
    }"""
    ticks = tab[".tile .ticks span"].evaluate_all("all => all.map(t => parseFloat(t.style.bottom))")
    assert ticks[1] < 100 * tab[".tile canvas"].evaluate(brightest) < ticks[2]  # 1 and 4 kHz


def test_exports_hold_what_is_shown_and_text_stays_text(visit, scene, tmp_path):
    tab, query, name = visit(), f"=high </script>{MARKUP}", f"鳥 {MARKUP}.au"
    tab.page.set_input_files("#file", {"name": name, "mimeType": "", "buffer": scene.read_bytes()})
    expect(tab["#title"]).to_have_text(name)
    tab.search(query)
    tab.search("a low tone")
    assert tab["img[src=x]"].count() == 0

    rows = tab.table("CSV", tmp_path)
    assert [float(row["start"]) for row in rows] == approx([5, 28.5, 50], abs=0.1)
    assert (rows[1]["query"], rows[1]["file"]) == (f"'{query}", name)

    with zipfile.ZipFile(tab.export("Audio clips", tmp_path)) as clips:
        infos = [
            soundfile.info(clips.open(clip)) for clip in clips.namelist() if clip.endswith(".wav")
        ]
    assert [(info.samplerate, round(info.duration)) for info in infos] == [(RATE, 3)] * 3

    alone = visit(at=tab.export("Timeline page", tmp_path).as_uri())
    alone.wait_for_answer(query)
    assert alone.bars() == tab.bars()
    assert alone["img[src=x]"].count() == 0
    expect(alone["#facts"]).to_contain_text(
        f"5 members · wbf at IoU {DEFAULT_IOU} · threshold 0.30"
    )
    alone.rows.first.click()
    expect(alone["#tally"]).to_contain_text("of 5")
    assert len(alone.requests) == 1


def test_matches_are_reshaped_as_by_the_command(tab, scene, amr, tones, tmp_path):
    tab[".chip .close-button"].click()
    tab.search("a low tone")
    tab["#export summary"].click()
    for field, value in {"#merge": "1", "#min_length": "2", "#handles": "1", "#fps": "25"}.items():
        tab[field].fill(value)
    tab["#invert"].check()
    assert sorted(tab.bars("edited")[0]) == approx([0, 9, 54], abs=0.1)

    tones.ensemble.manifest.save(ensemble := tmp_path / "ensemble")
    options = "--encoder", "tones", "--ensemble", ensemble, "--format", "edl", "--fps", 25
    edits = "--merge", 1, "--min-length", 2, "--handles", 1, "--invert"
    printed = amr("search", "a low tone", scene, *options, *edits)[1]
    exported = tab.export("Resolve EDL", tmp_path)
    assert (exported.name, exported.read_bytes().decode()) == ("scene.edl", printed)


def test_bad_input_gets_a_sentence_and_leaves_the_work_alone(tab, tmp_path):
    dropped = tab.page.evaluate_handle("new DataTransfer()")
    dropped.evaluate("drop => { drop.items.add(new File(['No samples.'], 'notes.wav')) }")
    tab.page.dispatch_event("#editor", "drop", {"dataTransfer": dropped})
    expect(tab.notices).to_have_text("notes.wav is not an audio or video file that can be read.")
    tab.drop(ASSETS / "pipeline.png")
    expect(tab.notices).to_contain_text("pipeline.png")
    tab.ask("   ")
    expect(tab.notices).to_contain_text("a dog barks")
    tab.ask("low " * 200)
    expect(tab.notices).to_contain_text("500")
    assert tab.times() == approx([28.5, 31.5], abs=0.1)
    tab.search("a high tone")
    expect(tab.notices).to_be_empty()
    expect(tab[".chip"]).to_have_count(1)


def test_a_damaged_file_stays_marked_and_further_files_are_named(visit, tmp_path):
    first = write_tones(tmp_path / "cut.flac", 60, [("low", start) for start in range(0, 56, 5)])
    first.write_bytes(first.read_bytes()[: first.stat().st_size // 2])
    tab = visit()
    tab.drop(first, *(write_tones(tmp_path / f"{name}.flac", 2, []) for name in "ab"))
    expect(tab.notices).to_contain_text(re.compile("a.flac was not opened.*b.flac was not opened"))
    tab.search("a low tone")
    expect(tab["#file-notices"]).to_contain_text("cut.flac: The file is damaged or cut short")


def test_two_visitors_at_once_get_their_own_answers(visit, tmp_path):
    tabs = {start: visit() for start in (7, 22)}
    for start, tab in tabs.items():
        tab.upload(write_tones(tmp_path / str(start) / "same name.wav", 30, [("low", start)]))
    for start, tab in tabs.items():
        tab.ask(f"low tone {start}")
    for start, tab in tabs.items():
        tab.wait_for_answer(f"low tone {start}")
        assert tab.times() == approx([start, start + 3], abs=0.1)
        expect(tab[".chip"]).to_have_count(1)


def test_a_moment_of_the_archive_plays_is_counted_and_is_exported(archive_tab, tmp_path):
    tab = archive_tab
    tab.search("a high tone")
    expect(tab["#moments .file"]).to_have_text(["deeper/20190522_060000.flac"])
    expect(tab["#moments .date"]).to_have_text("2019-05-22 06:00:21")
    expect(tab["#searched"]).to_have_text("Searched 2 files (70.0 s) and passed over 1.")
    expect(tab["#passed-over"]).to_contain_text("broken.mp3")
    tab["#chart .heatmaplayer"].first.wait_for(state="attached")
    (hours,) = tab["#chart"].evaluate("chart => chart.data[1].z")
    assert (hours[2:4], hours[6]) == ([None, 0], approx(100 * 3 / 40, abs=0.5))

    tab.rows.first.click()
    assert tab.played() == approx((3, PITCHES["high"], 24), rel=0.03)
    assert tab.bars() == [[approx(21, abs=0.1)]]
    (moment,) = json.loads(tab.export("JSON", tmp_path).read_bytes())["moments"]
    assert moment["file"] == "deeper/20190522_060000.flac"
    assert moment["clock_time"].startswith("2019-05-22T06:00:2")
    with zipfile.ZipFile(tab.export("Audacity", tmp_path)) as tracks:
        assert "a high tone" in tracks.read("deeper/20190522_060000.txt").decode()
    tab["#by"].select_option("file")
    assert [row["moments"] for row in tab.table("Counts", tmp_path)] == ["0", "1"]


def test_a_repeated_search_sees_what_has_changed_in_the_archive(archive_tab, archive, tmp_path):
    tab, new = archive_tab, write_tones(archive / "new.flac", 20, [("middle", 2)])
    tab.search("a middle tone")
    assert tab.times() == approx([2, 5], abs=0.1)
    write_tones(new, 21, [("high", 2), ("middle", 11)])
    tab["#export summary"].click()
    tab.page.get_by_role("button", name="Audio clips").click()
    expect(tab.notices).to_contain_text("new.flac has changed since the search")
    tab.search("a middle tone")
    assert tab.times() == approx([11, 14], abs=0.1)
    new.unlink()
    tab.search("a middle tone")
    expect(tab["#moments"]).to_contain_text("Nothing matches.")


def test_verdicts_and_examples_do_not_pass_to_a_file_that_replaces_theirs(
    archive_tab, archive, tmp_path
):
    def exported():
        return [(round(float(row["start"])), row["file"]) for row in tab.table("CSV", tmp_path)]

    tab, new = archive_tab, write_tones(archive / "new.flac", 20, [("middle", 2)])
    tab.search("a middle tone")
    tab.press("y")
    write_tones(new, 20, [("middle", 11)])
    tab.search("a middle tone")
    expect(tab.notices).to_contain_text("new.flac has changed, so “a middle tone” leaves out 1")
    assert exported() == [(11, "new.flac")]
    tab.page.get_by_role("button", name="Use anyway").click()
    assert exported() == [(2, "new.flac"), (11, "new.flac")]

    tab.press("m")
    tab.settle()
    example = tab["#queries [aria-pressed=true] .name"].inner_text()
    write_tones(new, 20, [("high", 2)])
    tab.ask(example)
    expect(tab.notices).to_contain_text("new.flac has changed since it gave the example")
    new.unlink()


def test_a_chosen_track_is_searched_played_and_exported(visit, tmp_path):
    low, high = (
        soundfile.read(write_tones(tmp_path / "a.wav", 20, [(pitch, 5)]))[0]
        for pitch in ("low", "high")
    )
    tab = visit()
    tab.upload(encode(tmp_path / "two.mka", "pcm_s16le", low, high, rate=RATE, late=2))
    tab.search("a low tone")
    tab.search("a high tone")
    assert tab.bars() == [[approx(5, abs=0.2)], [approx(7, abs=0.2)]]
    tab.page.select_option("#audio", label="Track 2")
    expect(tab[".chip .tally"]).to_have_text(["0", "1"])
    tab.rows.first.click()
    assert tab.played() == approx((3, PITCHES["high"], 10), rel=0.03)
    answers = json.loads(tab.export("JSON", tmp_path).read_bytes())
    assert [answer["searched"]["track"] for answer in answers] == [2, 2]


def test_an_answer_that_a_rule_gives_is_drawn(tab):
    tab.search("no high tone")
    expect(tab["#notes"]).to_contain_text("Read as")
    assert sorted(tab.bars()[1]) == approx([0, 31.5], abs=0.5)
    expect(tab["#tally"]).to_have_text("1 of 1")
