"""The server, called as the page, gradio_client and curl call it."""

import io
import json
import socket
import subprocess
import sys
import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import gradio as gr
import httpx2
import numpy as np
import pytest
import soundfile
from fastapi import FastAPI
from fastapi.testclient import TestClient
from gradio_client import Client, handle_file
from page_tones import RATE, RefusedError, Visitor, query, served, work_on, write_tones
from pytest import approx

from amr_core import AmrError
from amr_core.core.results import Moment
from amr_core.features.storage import entries_of, stored_entries
from amr_core.formats.exports import FORMATS
from amr_core.formats.survey import Survey
from amr_core.ui import blocks, guard, sources, tasks, views
from amr_core.ui.downloads import write_export
from amr_core.ui.hosted import HostedArchive
from amr_core.ui.server import gradio_options
from amr_core.ui.service import Service
from amr_core.ui.standalone import timeline_page
from amr_core.ui.truth import found_at, label_for, read_truth
from amr_core.ui.work import Query, Work

pytestmark = pytest.mark.filterwarnings("ignore:::gradio.queueing")
LOW = Query(**query("low"))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host") / "archive"
    write_tones(folder / "inside.wav", 20, [("low", 5)])
    write_tones(folder / ".hidden.wav", 20, [("low", 6)])
    write_tones(folder.parent / "outside.wav", 20, [("low", 7)])
    (folder / "notes.txt").write_text("private")
    (folder / "link.wav").symlink_to(folder.parent / "outside.wav")
    (folder / "drive").symlink_to(
        write_tones(folder.parent / "drive/b.wav", 9, [("low", 1)]).parent
    )
    (folder / "broken.mp3").write_text("not sound")
    return folder


@pytest.fixture(scope="module")
def address(tones, archive, tmp_path_factory):
    uploads = tmp_path_factory.mktemp("uploads")
    with served([tones], uploads, archive, allowed_hosts=["proxy.example"]) as address:
        yield address


@pytest.fixture
def visitor(address):
    return Visitor(address)


@pytest.fixture
def scene(tmp_path):
    return write_tones(tmp_path / "scene.wav", 30, [("low", 4), ("high", 12.5)])


@pytest.fixture
def service(tones, tmp_path):
    """As on a public host."""
    return Service([tones], sources.Sources(tmp_path / "uploads"), keep_features=False)


@pytest.fixture
def held(tones, monkeypatch):
    """The encoder waits until this is set."""
    free, embed = threading.Event(), tones.encoder.embed_audio
    monkeypatch.setattr(tones.encoder, "embed_audio", lambda audio: free.wait() and embed(audio))
    yield free
    free.set()


def receive(service, path, name="scene.wav"):
    """The work on an upload."""
    (folder := service.sources.gradio_folder / "digest").mkdir(exist_ok=True)
    (folder / "sent").write_bytes(path.read_bytes())
    return Work(sources=[service.sources.adopt(folder / "sent", name)], queries=[LOW])


def test_gradio_client_and_curl_find_one_endpoint_that_answers_as_the_library_does(
    address, visitor, tones, scene
):
    client = Client(address, verbose=False, analytics_enabled=False)
    assert list(client.view_api(return_format="dict")["named_endpoints"]) == ["/search"]
    answer = client.predict(handle_file(scene), "a high tone", threshold=0.1, api_name="/search")
    client.close()
    result = tones.search(tones.encode(scene), "a high tone", threshold=0.1)
    expected = json.loads(FORMATS["json"]([result]))
    expected["moments"] = [moment | {"file": "scene.wav"} for moment in expected["moments"]]
    assert answer == expected
    assert answer["moments"][0]["start"] == approx(12.5, abs=0.1)

    (path,) = visitor.post("upload", files={"files": (scene.name, scene.read_bytes())})
    call = {"file": {"path": path}, "query": "a high tone", "threshold": 0.1}
    event = visitor.post("call/v2/search", json=call)["event_id"]
    stream = visitor.http.get(f"gradio_api/call/search/{event}").text
    assert json.loads(stream.rsplit("data:", 1)[1]) == [expected]


def test_a_file_argument_makes_the_server_open_no_address_and_no_path(visitor, scene, monkeypatch):
    """Gradio refuses private addresses by itself, so its download is watched as well."""
    calls = []

    class Listener(BaseHTTPRequestHandler):
        def do_GET(self):
            calls.append(self.path)
            self.send_error(404)

    download = "gradio.processing_utils.async_ssrf_protected_download"
    monkeypatch.setattr(download, lambda url, cache_dir: calls.append(url))
    with HTTPServer(("127.0.0.1", 0), Listener) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        url, rest = f"http://127.0.0.1:{listener.server_port}/a.wav", [None, 1, "", None, None]
        for target in (url, str(scene)):
            file = {"path": target, "url": target, "meta": {"_type": "gradio.FileData"}}
            for data in ([file, "low"], [{"path": target}, "low"], [file, [{"in": file}]]):
                with pytest.raises(RefusedError):
                    visitor.outcome(visitor.join("search", [*data, *rest]))
            with pytest.raises(RefusedError, match="opens no address and no path"):
                visitor.call("receive", path=target, name="a.wav")
            assert visitor.http.get(f"gradio_api/proxy={target}").status_code == 404
        assert visitor.http.get(f"gradio_api/file={url}").status_code == 404
        assert visitor.http.get(f"gradio_api/file={scene}").status_code == 403
        listener.shutdown()
    assert calls == [] and scene.exists()


def test_twenty_visitors_at_once_each_get_their_own_answer(address, tmp_path):
    together = threading.Barrier(20)

    def visit(start):
        visitor = Visitor(address)
        path = write_tones(tmp_path / f"{start}.wav", 30, [("low", start)])
        together.wait()
        source = visitor.upload(path, "same name.wav")
        visitor.ask("overview", work_on(source))
        return visitor.best(source, "a low tone")["start"]

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(visit, range(2, 22))) == approx(list(range(2, 22)), abs=0.1)


def test_closing_an_upload_spares_another_visitors_copy(visitor, scene):
    mine, theirs = visitor.upload(scene), visitor.upload(scene)
    visitor.call("close", tokens=[mine["token"]])
    assert visitor.call("keep_alive", tokens=[mine["token"], theirs["token"]]) == [mine["token"]]
    with pytest.raises(RefusedError, match="no longer on the server"):
        visitor.ask("overview", work_on(mine))
    assert visitor.best(theirs, "low")["start"] == approx(4, abs=0.1)


def test_the_archive_serves_its_recordings_and_nothing_else(visitor, archive):
    ranking = visitor.ask("ranking", visitor.surveyed("low"))
    assert [file["name"] for file in ranking["files"]] == ["inside.wav"]
    assert ranking["coverage"] == "Searched 1 file (20.0 s) and passed over 3."
    assert str(archive.parent) not in json.dumps(ranking)
    outside = ["../outside.wav", str(archive.parent / "outside.wav"), "link.wav", "drive/b.wav"]
    for name in (*outside, ".hidden.wav", "notes.txt"):
        for kind in ("archive", "example"):
            with pytest.raises(RefusedError, match="The server offers no"):
                visitor.ask("overview", work_on({"kind": kind, "name": name}))


def test_an_archive_is_searched_again_only_for_a_lower_threshold(visitor):
    work = visitor.surveyed("high")
    work["queries"][0]["threshold"] = 0.9
    visitor.ask("ranking", work)
    work["queries"][0]["threshold"] = 0.1
    with pytest.raises(RefusedError, match="run again"):
        visitor.ask("ranking", work)


def test_the_host_may_share_what_links_lead_to(archive):
    assert {"link.wav", "drive/b.wav"} <= set(HostedArchive(archive, follow_links=True).files())


@pytest.mark.parametrize("kind", ["json", "csv", "raven", "fcpxml", "counts"])
def test_an_archives_export_names_no_folder_of_the_host(visitor, archive, kind):
    text = visitor.export(visitor.surveyed("low"), kind).text
    assert "inside" in text and archive.parent.name not in text


def test_an_archives_ranking_holds_every_match(tones, scene):
    moments = tuple(Moment("a", n, n + 0.5, 0.9 if n < 2500 else 0.1) for n in range(3000))
    result = replace(tones.search(tones.encode(scene), "low"), candidates=moments)
    rows = views.ranking(Survey.of([result]), LOW, None, least=0.5)["moments"]
    assert sum(row["score"] > 0.5 for row in rows) == 2500 < len(rows)


def test_an_archives_search_holds_up_no_export(visitor, archive, scene, request):
    work = work_on(visitor.upload(scene), query("low"))
    visitor.ask("overview", work)
    free, new = request.getfixturevalue("held"), write_tones(archive / "new.wav", 13, [])
    asked = [work_on({"kind": "archive", "name": ""}, query(f"low {n}")) for n in range(3)]
    searches = [visitor.submit("survey", each) for each in asked]
    assert "scene.wav" in visitor.export(work, "csv").text
    free.set()
    assert all("value" in visitor.outcome(search) for search in searches)
    new.unlink()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("labels.txt", "1\t2\tdog\nnonsense", "^labels.txt, line"),
        ("labels.csv", "file,start,end,label\na,1,2,x\nb,1,2,x", "holds no labels for scene.wav"),
        ("a.json", '{"kind": "review", "version": 2}', "a.json was written by a newer release"),
        ("a.json", '{"kind": "review", "version": 1}', "^a.json: sources"),
        ("a.wav", "", "^a.wav is empty"),
    ],
)
def test_a_bad_file_gets_a_sentence_without_the_servers_paths(
    visitor, scene, tmp_path, name, content, message
):
    (path := tmp_path / name).write_text(content)
    with pytest.raises(RefusedError, match=message):
        visitor.call("identify", source=visitor.upload(path), searched=visitor.upload(scene))


def test_labels_go_with_their_recordings_and_queries(tmp_path):
    rows = "file,start,end,label", "a.wav,1,2,dog", "a.wav,3,4,big_dog", "b.wav,5,6,rain"
    (path := tmp_path / "labels.csv").write_text("\n".join(rows))
    assert [label.text for label in read_truth(path, ["b.wav"]).labels] == ["rain"]
    truth = read_truth(path, ["one/a.wav", "b.wav"])
    texts = "Dog", "a dog barks | rain", "big dog", "a big dog barks", "hotdogs"
    assert [label_for(truth, text) for text in texts] == ["dog", "dog", "big_dog", "", ""]
    with pytest.raises(AmrError, match="may be one/a"):
        read_truth(path, ["one/a.wav", "two/a.wav"])


def test_a_true_window_is_found_by_one_match_or_by_several_together():
    spans = np.array([[0, 9, 0.9], [20, 24, 0.8], [24, 28.5, 0.4], [40, 41, 0.7]])
    assert found_at(np.array([[0.0, 10], [20, 30], [40, 50]]), spans) == [0.9, 0.4, None]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:7860", "Origin": "http://localhost:7860"}, 200),
        ({"Host": "[::1]:7860"}, 200),
        ({"Host": "proxy.example", "Origin": "https://proxy.example"}, 200),
        ({"Origin": "https://proxy.example"}, 200),
        ({"Host": "rebound.example:7860", "Origin": "http://rebound.example:7860"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Host": "[broken"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_on_loopback_foreign_hosts_and_origins_are_refused(visitor, headers, status):
    """Only the headers name these hosts; every request goes to this test's own server."""
    for route in ("", "config"):
        assert visitor.http.get(route, headers=headers).status_code == status
    upload = visitor.http.post("gradio_api/upload", files={"files": b"a"}, headers=headers)
    assert upload.status_code == status


def test_a_server_is_guarded_without_any_option_and_may_ask_for_a_password(tones, scene, tmp_path):
    with served([tones], tmp_path / "uploads", accounts=[("ann", "secret")]) as address:
        http = httpx2.Client(base_url=address, trust_env=False, verify=False)
        assert http.get("", headers={"Host": "rebound.example"}).status_code == 403
        for route in ("upload", "component_server", "queue/join"):
            assert http.post(f"gradio_api/{route}", json={}).status_code == 401
        client = Client(address, auth=("ann", "secret"), verbose=False, analytics_enabled=False)
        assert client.predict(handle_file(scene), "low", api_name="/search")["moments"]
        client.close()


def test_the_hosts_files_cannot_be_added_to(visitor, scene, archive):
    size = (archive / "inside.wav").stat().st_size
    with pytest.raises(RefusedError, match="Only an upload"):
        visitor.upload(scene, begun={"kind": "archive", "name": "inside.wav"})
    assert (archive / "inside.wav").stat().st_size == size


def test_the_page_mounts_in_another_app(tones):
    app = gr.mount_gradio_app(FastAPI(), blocks.build_page([tones]), "/sounds", **gradio_options())
    with TestClient(app) as http:
        assert "default-src 'self'" in http.get("/sounds/").headers["Content-Security-Policy"]
        assert list(http.get("/sounds/gradio_api/info").json()["named_endpoints"]) == ["/search"]


def test_an_account_needs_a_name_and_a_password(amr):
    status, _, errors = amr("serve", "--auth", "ann")
    assert status == 1 and "NAME:PASSWORD" in errors


def test_a_proxy_is_told_not_to_hold_progress_back(visitor, scene):
    session = visitor.submit("overview", work_on(visitor.upload(scene)))
    stream = visitor.http.get("gradio_api/queue/data", params={"session_hash": session})
    assert stream.headers["X-Accel-Buffering"] == "no"


@pytest.mark.parametrize("kind", sorted(set(FORMATS) - {"table"}))
def test_an_export_equals_the_librarys_under_the_same_settings(
    visitor, tones, scene, kind, monkeypatch
):
    off = tones.ensemble.manifest.members[1].name
    fusion, edits = {"without": [off], "iou": 0.4, "method": "nms"}, {"handles": 0.5}
    work = work_on(visitor.upload(scene), query("low", threshold=0.2), edits=edits, **fusion)

    monkeypatch.chdir(scene.parent)
    result = tones.search(tones.encode(scene.name), "low", threshold=0.2)
    survey = Survey.of([tones.recombine(result, **fusion)]).edited(**edits)
    assert survey[0].moments
    expected = FORMATS[kind](survey).replace(scene.resolve().as_uri(), scene.name)
    assert visitor.export(work, kind).text == expected


def test_uploads_are_limited_by_what_has_arrived_and_not_by_what_is_announced(
    tones, tmp_path, scene, monkeypatch
):
    monkeypatch.setenv("AMR_MAX_UPLOAD_MB", "1")
    monkeypatch.setenv("AMR_MAX_HOURS", "0.005")
    with served([tones], tmp_path / "uploads") as address:
        visitor, server = Visitor(address), urlsplit(address)
        stalled = [socket.create_connection((server.hostname, server.port)) for _ in range(25)]
        for connection in stalled:
            connection.sendall(
                b"POST /gradio_api/upload HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000"
                b"\r\nContent-Type: multipart/form-data; boundary=b\r\n\r\n"
            )
        with pytest.raises(RefusedError, match="longer than the limit"):
            visitor.ask("overview", work_on(visitor.upload(scene)))
        with pytest.raises(RefusedError, match="exceeded maximum allowed size"):
            visitor.upload(write_tones(tmp_path / "large.wav", 80, []))
        two_pieces = visitor.upload(scene, begun=visitor.upload(scene))
        with pytest.raises(RefusedError, match="larger than the limit of 1 MB"):
            visitor.upload(scene, begun=two_pieces)
        for _ in range(guard.UPLOADS_ON_DISK - 2):
            visitor.upload(scene)
        with pytest.raises(RefusedError, match="no room"):
            visitor.upload(scene)
        for connection in stalled:
            connection.close()


def test_a_full_queue_refuses_more(visitor, scene, held):
    work, waiting = work_on(visitor.upload(write_tones(scene, 11, [("middle", 1.23)]))), []
    with pytest.raises(RefusedError, match="Queue is full"):
        for number in range(2 * blocks.QUEUE_SIZE):
            visitor.name = str(number)
            waiting.append(visitor.submit("overview", work))
    held.set()
    assert (
        json.loads(visitor.outcome(waiting[-1]))["answers"]["overview"]["value"]["duration"] == 11
    )


@pytest.mark.parametrize("is_stopped", [True, False], ids=["stopped", "abandoned"])
def test_long_work_ends_when_nobody_waits_for_it(is_stopped, monkeypatch):
    running, ended = tasks.Tasks(1), threading.Event()

    def work(report):
        try:
            while not ended.wait(0.01):
                report("busy")
        finally:
            ended.set()

    first, second = (running.follow("key", work, name, f"{name}'s job") for name in "ab")
    next(first), next(second)
    running.stop("a's job")
    with pytest.raises(tasks.StoppedError):
        next(first)
    assert "busy" in second
    if is_stopped:
        running.stop("b's job")
    else:
        monkeypatch.setattr(tasks, "PATIENCE", 0)
    assert ended.wait(60)


def test_an_upload_expires_with_its_features_and_exports(service, tones, tmp_path, monkeypatch):
    work = receive(service, write_tones(tmp_path / "a.wav", 9, [("low", 2.345)]))
    source = service.source(work)
    write_export(service, work, "clips")
    (cut_off := service.sources.gradio_folder / "tmp1234").touch()
    assert entries_of([source.path], stored_entries(tones.cache.folder)) == []
    service.sources.expire()
    assert {".wav", ".safetensors", ".zip"} <= {path.suffix for path in source.folder.rglob("*")}
    assert cut_off.exists()

    monkeypatch.setattr(sources, "LIFETIME", -1)
    service.sources.expire()
    assert list(service.sources.root.iterdir()) == [] and not cut_off.exists()
    with pytest.raises(AmrError, match="no longer"):
        service.sound(work, "", 0, 1)


def test_an_uploads_private_cache_encodes_as_the_retrievers_does(service, scene, monkeypatch):
    cache, calls = service.retrievers["tones"].cache, []
    encode = cache.encode
    monkeypatch.setattr(cache, "encode", lambda *values: calls.append(1) or encode(*values))
    service.recording(receive(service, scene))
    assert calls == [1]


def test_closing_a_recording_stops_its_encoding(service, tmp_path):
    work, reports = receive(service, write_tones(tmp_path / "a.wav", 500, [])), []

    def close(done, expected):
        reports.append((done, expected))
        service.sources.close(work.sources[0].token)

    with pytest.raises(AmrError, match="no longer"):
        service.recording(work, progress=close)
    ((done, expected),) = reports
    assert done < expected == 500


def test_memory_holds_only_recent_recordings_and_older_ones_still_answer(service, scene):
    works = [receive(service, scene) for _ in range(45)]
    opened = [service.source(work) for work in works]
    for work in works:
        service.recording(work)
    assert sum(bool(source.memory) for source in opened) == 36
    assert service.fused(works[0], LOW).moments[0].start == approx(4, abs=0.1)


@pytest.mark.parametrize("name", ["../../a.wav", "..", "C:\\b\\a.wav", "鳥" * 300, "a\0.wav"])
def test_any_file_name_stays_in_its_folder(service, scene, name):
    source = service.source(work := receive(service, scene, name))
    assert source.path.resolve().parent == source.folder.resolve() / "upload"
    assert service.recording(work).duration == 30


@pytest.mark.parametrize(
    ("channels", "rate"),
    [(1, RATE), (6, 44_100), (1, 1000), (2, 96_001), (2, 192_000), (1, 768_000)],
)
def test_sound_is_cut_on_the_sample_at_any_rate(service, tmp_path, channels, rate):
    samples = np.zeros((3 * rate, channels), np.float32)
    samples[2 * rate], samples[rate * 5 // 2] = 0.5, np.nan
    soundfile.write(path := tmp_path / "click.wav", samples, rate, "FLOAT")
    flac = service.sound(receive(service, path), "", 1.5, 10)
    piece, played = soundfile.read(io.BytesIO(flac), always_2d=True)
    assert piece.shape == (approx(1.5 * played, abs=1), 2 if channels == 2 else 1)
    assert piece[:, 0].argmax() == played / 2


def test_a_curve_that_members_share_counts_once_in_the_spread(tones, scene):
    result = tones.search(tones.encode(scene), "low")
    shared, lone = np.full(300, 0.2), np.full(300, 0.6)
    curves = zip(result.members, [shared] * 4 + [lone], strict=True)
    result = replace(result, members=tuple(replace(m, curve=curve) for m, curve in curves))
    mean, lowest, highest = b64decode(views.consensus(result)["curves"]["bytes"])[:3]
    assert (mean, lowest, highest) == (0.4 * 255, 0.2 * 255, 0.6 * 255)
    members = views.members(result)
    first_step = b64decode(members["curves"]["bytes"])
    assert [first_step[member["curve"]] for member in members["members"]] == [51] * 4 + [153]


def test_the_stand_alone_page_needs_no_gradio_and_names_no_folder(tones, scene):
    check = "import sys, amr_core.ui.standalone; sys.exit('gradio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
    html = timeline_page([tones.search(tones.encode(scene), "low")])
    assert scene.name in html
    assert str(scene.parent) not in html
