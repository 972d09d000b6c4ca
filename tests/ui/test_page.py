"""The page in a real browser. All tests share one server."""

import csv
import json
import re
import zipfile

import pytest
import soundfile
from media import encode
from page_browser import Tab, chromium
from page_tones import RATE, tone_retriever, write_tones
from playwright.sync_api import expect
from pytest import approx
from tones import PITCHES

from amr_core.ensemble.candidates import CUTTERS
from amr_core.runtime.files import ASSETS
from amr_core.ui.hosted import HostedArchive
from amr_core.ui.server import serving

pytestmark = pytest.mark.filterwarnings("ignore:::gradio.queueing")

YARD = json.loads((ASSETS / "examples.json").read_bytes())[0]
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def address(retriever, tmp_path_factory):
    archive = tmp_path_factory.mktemp("archive")
    write_tones(archive / "first.flac", 30, [("low", 5)])
    write_tones(archive / "deeper" / "20190522_060000.flac", 40, [("low", 4), ("high", 21)])
    (archive / "broken.mp3").write_text("not sound")
    retrievers = [retriever, tone_retriever(), tone_retriever("crowd", members=62)]
    with serving(retrievers, "127.0.0.1", None, HostedArchive(archive)) as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, address):
    """Opens tabs, and checks that none met a script error or called another host."""
    tabs = []

    def visit(encoder="tones", at=address):
        tabs.append(Tab(browser, at, encoder))
        return tabs[-1]

    yield visit
    for tab in tabs:
        tab.page.close()
        assert tab.faults == []
        assert [url for url in tab.requests if not url.startswith((address, "file:"))] == []


@pytest.fixture
def scene(tmp_path):
    """In Sun's AU format, which browsers cannot play. The high tone spans two pieces of sound."""
    return write_tones(tmp_path / "scene.au", 60, [("low", 5), ("high", 28.5), ("low", 50)])


@pytest.fixture
def tab(visit, scene):
    tab = visit()
    tab.upload(scene)
    tab.search("a high tone")
    return tab


def is_known(times, query):
    (windows,) = (entry["windows"] for entry in YARD["queries"] if entry["query"] == query)
    return any(times == approx(window, abs=1) for window in windows)


def test_the_shipped_weights_find_known_moments_of_an_upload_and_an_example(visit, retriever):
    tab = visit(encoder=None)
    expect(tab.page.locator("#terms")).to_have_text(retriever.encoder.terms)
    tab.upload(ASSETS / YARD["file"])
    tab.search("a dog barks")
    assert is_known(tab.times(), "a dog barks")

    tab.page.click("#close")
    tab.page.get_by_text(YARD["title"]).click()
    tab.wait_for_answer("a dog barks")
    assert is_known(tab.times(), "a dog barks")
    assert tab.page.evaluate("localStorage.length + document.cookie.length") == 0


def test_a_row_a_bar_a_lane_and_a_key_each_play_their_own_stretch(tab):
    high = approx((3, PITCHES["high"], 31.5), rel=0.03)
    tab.rows.first.click()
    assert tab.played() == high
    tab.page.mouse.click(*tab.point(".row.member:has([title^=plateaus])", 30))
    assert tab.played() == approx((3, PITCHES["high"], 31.5), rel=0.1)

    tab.search("a low tone")
    second = tab.times(1)
    tab.page.keyboard.press("ArrowDown")
    assert tab.played() == approx((3, PITCHES["low"], second[1]), rel=0.03)
    tab.page.mouse.click(*tab.point(".row.consensus", 30))
    assert tab.played() == high
    tab.wait_for_answer("a high tone")
    assert tab.page.locator("#playhead").bounding_box()["x"] == approx(
        tab.point("#stage", 31.5)[0], abs=3
    )


def test_moments_play_at_the_right_time_past_the_hour(visit, tmp_path):
    tab = visit()
    tab.upload(write_tones(tmp_path / "long.flac", 3620, [("low", 65), ("high", 3605)]))
    tab.search("a high tone")
    expect(tab.rows.first).to_contain_text("1:00:05.0")
    assert tab.page.evaluate("Math.max(...plot.data.map(trace => trace.x.length))") < 3000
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
        inspector.send("HeapProfiler.collectGarbage")
        usage = inspector.send("Runtime.getHeapUsage")
        megabytes.append((usage["usedSize"] + usage.get("backingStorageSize", 0)) / 1e6)
    assert megabytes[-1] < megabytes[1] + 4 < 100


def test_the_threshold_filters_without_asking_the_server(tab):
    asked = len(tab.requests)
    tab.page.fill("#threshold", "1")
    expect(tab.page.locator("#moments")).to_contain_text("Nothing matches.")
    assert tab.bars() == [[]]
    tab.page.fill("#threshold", "0.3")
    assert tab.bars() == [[approx(28.5, abs=0.1)]]
    assert len(tab.requests) == asked
    tab.page.fill("#threshold", "1")
    tab.page.get_by_text("Best guess").click()
    assert tab.played() == approx((3, PITCHES["high"], 31.5), rel=0.03)
    tab.page.fill("#threshold", "0.3")

    tab.search("a middle tone | a hum")
    expect(tab.page.locator("#moments")).to_contain_text("Nothing matches.")
    expect(tab.page.locator("#notes")).to_contain_text("a hum")


def test_switching_members_and_fusion_redraws_the_consensus(tab):
    page = tab.page
    voter = page.locator("#vote-spans .name").nth(1).inner_text()
    votes = int(page.inner_text("#tally").split()[0])
    page.get_by_label(voter, exact=True).uncheck()
    expect(page.locator("#tally")).to_have_text(f"{votes - 1} of 4")
    expect(page.locator("#vote-spans")).not_to_contain_text(voter)

    page.click("#reset")
    expect(page.locator("#tally")).to_have_text(f"{votes} of 5")
    averaged = page.inner_text("#moments .score")
    page.get_by_text("NMS").click()
    expect(page.locator("#moments .score").first).not_to_have_text(averaged)
    page.fill("#iou", "1")
    expect(page.locator("#tally")).to_have_text("1 of 5")
    expect(page.locator("#non-voters")).to_contain_text("4 members did not vote")

    for family in page.locator(".row.family input").all():
        family.uncheck()
    expect(page.locator("#moments")).to_contain_text("Every member is switched off.")


def test_sixty_two_members_fit_a_screen_after_a_change_of_encoder(tab):
    tab.page.select_option("#encoder", "crowd")
    expect(tab.page.locator("#tally")).to_contain_text("of 62")
    assert tab.times() == approx([28.5, 31.5], abs=0.2)
    assert tab.page.locator("#stage").bounding_box()["height"] < 500
    tab.page.click("#fold-steps")
    assert tab.page.locator(".row.member").count() >= 62 // len(CUTTERS)
    tab.page.set_viewport_size({"width": 360, "height": 740})
    tab.drawn()
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 360


def test_dragging_zooms_and_the_spectrogram_follows(tab):
    tab.page.mouse.move(*tab.point(".row.waveform", 20))
    tab.page.mouse.down()
    tab.page.mouse.move(*tab.point(".row.waveform", 40))
    tab.page.mouse.up()
    assert tab.view() == approx([20, 40], abs=0.2)
    tab.page.check("#spectrogram")
    tab.page.wait_for_function("() => plot.layout.images.length === 2")
    assert tab.page.evaluate("plot.layout.images[0].x") == approx(20, abs=0.2)
    tab.page.keyboard.press("0")
    assert tab.view() == [0, 60]


def test_exports_hold_what_is_shown_and_text_stays_text(visit, scene, tmp_path):
    tab, query, name = visit(), f"=high </script>{MARKUP}", f"鳥 {MARKUP}.au"
    tab.page.set_input_files("#file", {"name": name, "mimeType": "", "buffer": scene.read_bytes()})
    tab.search(query)
    tab.search("a low tone")
    expect(tab.page.locator("#title")).to_have_text(name)
    assert tab.page.locator("img[src=x]").count() == 0

    with tab.export("CSV", tmp_path).open(encoding="utf-8") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: float(row["start"]))
    assert [float(row["start"]) for row in rows] == approx([5, 28.5, 50], abs=0.1)
    assert (rows[1]["query"], rows[1]["file"]) == (f"'{query}", name)

    with zipfile.ZipFile(tab.export("Audio clips", tmp_path)) as clips:
        infos = [
            soundfile.info(clips.open(clip)) for clip in clips.namelist() if clip.endswith(".wav")
        ]
    assert [(info.samplerate, round(info.duration)) for info in infos] == [(RATE, 3)] * 3

    alone = visit(encoder=None, at=tab.export("Timeline page", tmp_path).as_uri())
    alone.wait_for_answer(query)
    assert alone.bars() == tab.bars()
    assert alone.page.locator("img[src=x]").count() == 0
    alone.rows.first.click()
    expect(alone.page.locator("#tally")).to_contain_text("of 5")
    assert len(alone.requests) == 1


def test_bad_input_gets_a_sentence_and_the_page_goes_on(visit, scene):
    tab = visit()
    dropped = tab.page.evaluate_handle("new DataTransfer()")
    dropped.evaluate("drop => { drop.items.add(new File(['No samples.'], 'notes.wav')) }")
    tab.page.dispatch_event(".drop", "drop", {"dataTransfer": dropped})
    notice = tab.page.locator("#notice")
    expect(notice).to_have_text("notes.wav is not an audio or video file that can be read.")
    tab.upload(scene)
    tab.ask("   ")
    expect(notice).to_contain_text("a dog barks")
    tab.ask("low " * 200)
    expect(notice).to_contain_text("500")
    tab.search("a high tone")
    expect(notice).to_be_hidden()
    expect(tab.page.locator(".chip")).to_have_count(1)


def test_two_visitors_at_once_get_their_own_answers(visit, tmp_path):
    tabs = {start: visit() for start in (7, 22)}
    for start, tab in tabs.items():
        tab.upload(write_tones(tmp_path / str(start) / "same name.wav", 30, [("low", start)]))
    for start, tab in tabs.items():
        tab.ask(f"low tone {start}")
    for start, tab in tabs.items():
        tab.wait_for_answer(f"low tone {start}")
        assert tab.times() == approx([start, start + 3], abs=0.1)
        expect(tab.page.locator(".chip")).to_have_count(1)


def test_a_moment_of_the_archive_plays_and_opens_its_recording(visit, tmp_path):
    tab = visit()
    tab.page.get_by_text("this server's archive").click()
    tab.ask("a high tone")
    expect(tab.page.locator("#hits .file")).to_have_text(["deeper/20190522_060000.flac"])
    expect(tab.page.locator("#hits .date")).to_have_text("2019-05-22 06:00:21")
    expect(tab.page.locator("#coverage summary")).to_have_text(
        "Searched 2 files (70.0 s) and passed over 1."
    )
    expect(tab.page.locator("#coverage li")).to_contain_text("broken.mp3")
    tab.page.click("#hits .moment")
    assert tab.played() == approx((3, PITCHES["high"], 24), rel=0.03)
    tab.wait_for_answer("a high tone")
    assert tab.bars() == [[approx(21, abs=0.1)]]
    (moment,) = json.loads(tab.export("JSON", tmp_path, "#export-hits").read_bytes())["moments"]
    assert moment["file"] == "deeper/20190522_060000.flac"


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
    expect(tab.page.locator(".chip .scale")).to_have_text(["0", "1"])
    tab.rows.first.click()
    assert tab.played() == approx((3, PITCHES["high"], 10), rel=0.03)
    answers = json.loads(tab.export("JSON", tmp_path).read_bytes())
    assert [answer["searched"]["track"] for answer in answers] == [2, 2]


def test_a_lower_threshold_searches_the_archive_again(visit):
    tab = visit()
    tab.page.get_by_text("this server's archive").click()
    tab.ask("a low tone")
    expect(tab.page.locator("#hits .moment")).to_have_count(2)
    tab.page.fill("#threshold", "1")
    tab.ask("a high tone")
    expect(tab.page.locator("#hits")).to_contain_text("Nothing matches.")
    with tab.page.expect_request("**/queue/join"):
        tab.page.fill("#threshold", "0.3")
    expect(tab.page.locator("#hits .moment")).to_have_count(1)


def test_an_answer_that_a_rule_gives_is_drawn(tab):
    tab.search("no high tone")
    expect(tab.page.locator("#notes")).to_contain_text("Read as")
    assert sorted(tab.bars()[1]) == approx([0, 31.5], abs=0.5)
    expect(tab.page.locator("#tally")).to_have_text("1 of 1")


def test_the_microphone_makes_a_recording_that_plays(visit):
    tab = visit()
    tab.page.click("#record")
    expect(tab.page.locator("#record")).to_have_text(re.compile("Stop 0:0[2-9]"))
    tab.page.click("#record")
    tab.page.click("#play")
    seconds, _, playhead = tab.played()
    assert seconds > 1
    assert playhead == approx(seconds, abs=0.06)
