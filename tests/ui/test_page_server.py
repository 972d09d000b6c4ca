"""The server, called as the page, gradio_client and curl call it."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import gradio as gr
import httpx2
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from gradio_client import Client, handle_file
from page_tones import RefusedError, Visitor, query, served, work_on, write_tones
from pytest import approx

from amr_core.formats.exports import FORMATS
from amr_core.formats.survey import Survey
from amr_core.ui import blocks, guard, sources
from amr_core.ui.hosted import HostedArchive
from amr_core.ui.server import gradio_options

pytestmark = pytest.mark.filterwarnings("ignore:::gradio.queueing")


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
def held(tones, monkeypatch):
    """The encoder waits until this is set."""
    free, embed = threading.Event(), tones.encoder.embed_audio
    monkeypatch.setattr(tones.encoder, "embed_audio", lambda audio: free.wait() and embed(audio))
    yield free
    free.set()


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
        visitor.upload(write_tones(tmp_path / "plotly-talk.wav", 1, []))
        for _ in range(guard.UPLOADS_ON_DISK - 3):
            visitor.upload(scene)
        with pytest.raises(RefusedError, match="no room"):
            visitor.upload(scene)
        for connection in stalled:
            connection.close()


def test_any_server_deletes_an_expired_upload_that_was_never_used(tones, tmp_path, monkeypatch):
    folder = tmp_path / "uploads"
    another_apps = write_tones(folder / ("a" * 64) / "private.wav", 1, [])
    with served([tones], folder) as address:
        Visitor(address).post("upload", files={"files": ("private.wav", b"sound")})
        later = sources.Sources(folder)
        later.expire()
        assert len(list(folder.rglob("private.wav"))) == 2
        monkeypatch.setattr(sources, "LIFETIME", -1)
        later.expire()
        assert list(folder.glob("?" * 64)) == [another_apps.parent] and another_apps.exists()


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
