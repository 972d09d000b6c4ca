"""Nothing is lost to a reload, a cut connection, Stop or a restart."""

import re
import socket
import threading
from contextlib import ExitStack

import pytest
from page_tones import served, write_tones
from playwright.sync_api import expect
from pytest import approx
from tones import PITCHES

pytestmark = pytest.mark.filterwarnings("ignore:::gradio.queueing")


@pytest.fixture
def gate(tones, monkeypatch):
    """The encoder waits at the first middle tone until the gate is set."""
    gate, embed = threading.Event(), tones.encoder.embed_audio

    def held(windows):
        frames = embed(windows)
        assert frames[..., 1].max() < 0.9 or gate.wait(300)
        return frames

    monkeypatch.setattr(tones.encoder, "embed_audio", held)
    yield gate
    gate.set()


@pytest.fixture
def restart(tones, tmp_path):
    """Starts a server with an archive, in place of the last and at the same address."""
    write_tones(tmp_path / "archive" / "a.wav", 20, [("low", 3), ("high", 12)])
    with socket.create_server(("127.0.0.1", 0)) as probe:  # not Gradio's, which others may take
        port = probe.getsockname()[1]
    with ExitStack() as stack:

        def restart():
            stack.close()
            server = served([tones], tmp_path / "uploads", tmp_path / "archive", port=port)
            return stack.enter_context(server)

        yield restart


def test_reload_and_back_keep_the_recording_queries_settings_and_verdicts(tab):
    tab.search("a low tone")
    tab["#sort"].select_option("time")
    tab["#threshold"].fill("0.4")
    tab[".band.member input"].first.uncheck()
    tab.press("n")
    for leave in (tab.page.reload, lambda: (tab.page.goto("about:blank"), tab.page.go_back())):
        leave()
        tab.wait_for_answer("a low tone")
        expect(tab[".chip .name"]).to_have_text(["a high tone", "a low tone"])
        expect(tab["#threshold-value"]).to_have_text("0.40")
        expect(tab["#tally"]).to_contain_text("of 4")
        expect(tab.rows.first).to_have_class(re.compile("rejected"))
    tab.rows.first.click()
    assert tab.played() == approx((3, PITCHES["low"], 8), rel=0.03)
    assert len([url for url in tab.requests if url.endswith("/upload")]) == 1


def test_closed_work_with_verdicts_stays_on_the_first_screen(tab):
    tab.press("y")
    tab["#close"].click()
    tab.page.get_by_text("1 verdict").click()
    tab.page.get_by_role("button", name="Reopen").click()
    tab.wait_for_answer("a high tone")
    expect(tab.rows).to_have_class([re.compile("accepted")])


def test_offline_the_screen_says_it_is_out_of_date_and_exports_nothing(tab, tmp_path):
    tab.page.context.set_offline(True)
    tab[".band.member input"].first.uncheck()
    expect(tab.notices).to_contain_text("may be out of date")
    tab.page.keyboard.press("y")
    tab["#export summary"].click()
    tab.page.get_by_role("button", name="CSV").first.click()
    expect(tab.notices).to_contain_text("Nothing was exported")
    assert '"accepted"' in tab.export("Review", tmp_path).read_text()

    tab.page.context.set_offline(False)
    expect(tab["#tally"]).to_contain_text("of 4")
    expect(tab.notices).not_to_contain_text("out of date")
    assert [row["verdict"] for row in tab.table("CSV", tmp_path)] == ["accepted"]


def test_encoding_goes_on_through_a_cut_connection_and_a_reload(visit, gate, tones, tmp_path):
    path, before = (
        write_tones(tmp_path / "a.wav", 201, [("middle", 1), ("low", 190)]),
        tones.encoder.windows_embedded,
    )
    tab = visit()
    stream = tab.hold("**/queue/data*", 1)
    tab.upload(path)
    tab.ask("a low tone")
    with tab.page.expect_event("load"):  # Gradio reloads once the server answers again
        stream().abort()
    expect(tab["#busy"]).to_contain_text("Encoding")
    gate.set()
    tab.wait_for_answer("a low tone")
    assert tab.times() == approx([190, 193], abs=0.1)
    assert len([url for url in tab.requests if url.endswith("/upload")]) == 1
    assert tones.encoder.windows_embedded - before < 80  # of 3 s each, so once


def test_the_part_that_is_encoded_is_searched_and_played_meanwhile(
    visit, gate, tmp_path, monkeypatch
):
    monkeypatch.setattr("amr_core.ui.preview.INTERVAL", 0)
    tab = visit()
    tab.upload(write_tones(tmp_path / "a.wav", 600, [("low", 5), ("middle", 500), ("low", 590)]))
    tab.ask("a low tone")
    expect(tab["#found"]).to_have_text("1 moment so far")
    tab.rows.first.click()
    assert tab.played() == approx((3, PITCHES["low"], 8), rel=0.03)
    gate.set()
    expect(tab["#found"]).to_have_text("2 moments")


def test_a_large_upload_shows_progress_stops_and_arrives_whole(visit, tmp_path):
    tab, path = visit(), write_tones(tmp_path / "a.wav", 600, [("low", 590)])  # three pieces
    second_piece = tab.hold("**/upload", 2)
    tab.drop(path)
    expect(tab["#busy-bar"]).to_have_attribute("style", re.compile("share: 0.4"))
    tab["#stop"].click()
    second_piece().continue_()
    expect(tab.notices).to_have_text("The upload of a.wav was stopped.")
    tab.upload(path)
    tab.search("a low tone")
    assert tab.times() == approx([590, 593], abs=0.1)


def test_stop_says_so_and_the_encoding_can_start_again(visit, gate, tmp_path):
    tab = visit()
    tab.upload(write_tones(tmp_path / "a.wav", 202, [("middle", 1), ("low", 190)]))
    tab.ask("a low tone")
    tab["#stop"].click()
    expect(tab.notices).to_contain_text("The encoding was stopped.")
    expect(tab["#busy"]).to_be_hidden()
    gate.set()
    tab.page.get_by_role("button", name="Start again").click()
    tab.wait_for_answer("a low tone")
    expect(tab.notices).to_be_empty()


def test_an_archives_search_shows_progress_and_stops(visit, restart, gate, tmp_path):
    tab = visit(at=restart())
    write_tones(tmp_path / "archive" / "0.wav", 203, [("middle", 1)])
    tab.page.get_by_text("this server's archive").click()
    tab.ask("a low tone")
    expect(tab["#busy"]).to_contain_text("file 1 of 2")
    tab["#stop"].click()
    expect(tab.notices).to_contain_text("The search was stopped.")


def test_after_a_restart_one_button_reopens_an_upload_and_the_archive_just_works(
    visit, restart, scene
):
    address = restart()
    tab, archive = visit(at=address), visit(at=address)
    tab.upload(scene)
    tab.search("a high tone")
    tab.press("y")
    archive.page.get_by_text("this server's archive").click()
    archive.search("a low tone")
    restart()

    tab.ask("a low tone")
    tab.page.get_by_role("button", name="Reopen").click()
    tab.wait_for_answer("a low tone")
    tab["#chip-0"].click()
    expect(tab.rows).to_have_class([re.compile("accepted")])
    archive.rows.first.click()
    assert archive.played() == approx((3, PITCHES["low"], 6), rel=0.03)
    archive.search("a high tone")
    assert archive.times() == approx([12, 15], abs=0.1)
    expect(archive.notices).to_be_empty()


def test_a_microphones_take_survives_a_double_click_a_drop_and_a_restart(visit, restart, scene):
    tab = visit(at=restart())
    tab["#record"].dblclick()
    tab.drop(scene)
    expect(tab.notices).to_contain_text("Stop the microphone")
    expect(tab["#record"]).to_have_text(re.compile("Stop 0:(0[2-9]|[1-5])"))
    tab["#record"].click()
    tab["#editor"].wait_for()
    restart()
    tab.page.reload()
    tab.page.get_by_role("button", name="Reopen").click()
    tab["#play"].click()
    seconds, _, playhead = tab.played()
    assert seconds > 1
    assert playhead == approx(seconds, abs=0.06)


def test_a_take_survives_a_reload_while_it_is_recorded_and_a_slip_of_the_mouse(visit):
    tab = visit()
    tab["#record"].click()
    expect(tab["#record"]).to_have_text(re.compile("Stop 0:(0[3-9]|[1-5])"))
    other = visit()
    other["#choose"].wait_for()
    tab.page.once("dialog", lambda dialog: dialog.accept())
    tab.page.reload()
    tab["#play"].click()
    assert tab.played()[0] > 1.5
    expect(other["#welcome"]).to_be_visible()

    tab["#close"].click()
    tab.page.once("dialog", lambda dialog: dialog.dismiss())
    tab["#earlier-list .close-button"].click()
    tab.page.reload()
    expect(tab["#earlier-list .earlier"]).to_have_count(1)


def test_behind_a_proxy_the_page_works_under_a_path_and_shows_no_raw_errors(visit, address, scene):
    """The browser's requests for the proxy's address are answered here, from the test's server."""
    proxy = address.replace("127.0.0.1", "localhost") + "sounds/"

    def forward(route):
        if route.request.url.endswith("/upload"):
            return route.fulfill(status=413, body="<html><h1>413 Too Large</h1></html>")
        headers = {name: text for name, text in route.request.headers.items() if name != "origin"}
        url = route.request.url.replace(proxy, address)
        route.fulfill(response=route.fetch(url=url, headers=headers, timeout=0))

    tab = visit(at=proxy, route=forward)
    tab.drop(scene)
    expect(tab.notices).to_have_text(re.compile("^scene.au was not uploaded: it is larger[^<]*$"))
    tab["#example-list .example"].first.click()
    tab.wait_for_answer("a dog barks")


def test_a_visitor_signs_in_and_searches(visit, tones, scene, tmp_path):
    with served([tones], tmp_path / "uploads", accounts=[("ann", "secret")]) as address:
        tab = visit(at=address)
        tab["input[type=text]"].fill("ann")
        tab["input[type=password]"].fill("secret")
        tab["input[type=password]"].press("Enter")
        tab["#choose"].wait_for()
        tab.upload(scene)
        tab.search("a high tone")
        assert len(tab.table("CSV", tmp_path)) == 1
