"""The server, called as the page and as gradio_client call it."""

import io
import json
import subprocess
import sys
import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import soundfile
from gradio_client import Client, handle_file
from page_tones import RATE, RefusedError, Visitor, tone_retriever, write_tones
from pytest import approx

from amr_core import AmrError
from amr_core.core.recording import EVERYTHING
from amr_core.core.results import Moment
from amr_core.features.storage import entries_of, stored_entries
from amr_core.formats.exports import FORMATS
from amr_core.formats.survey import Survey
from amr_core.ui import jobs, sources, views
from amr_core.ui.hosted import HostedArchive
from amr_core.ui.server import serving
from amr_core.ui.service import Options, Service
from amr_core.ui.standalone import timeline_page

pytestmark = pytest.mark.filterwarnings("ignore:::gradio.queueing")


@pytest.fixture(scope="module")
def tones():
    return tone_retriever()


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
def address(tones, archive):
    with serving([tones], "127.0.0.1", None, HostedArchive(archive), ["proxy.example"]) as address:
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
    (root := tmp_path / "uploads").mkdir()
    return Service([tones], sources.Sources(root), None, keep_features=False)


def receive(service, path, name="scene.wav"):
    source = service.sources.add()
    source.receive(name, io.BytesIO(path.read_bytes()))
    return source


def test_gradio_client_finds_one_endpoint_that_answers_as_the_library_does(address, tones, scene):
    client = Client(address, verbose=False, analytics_enabled=False)
    assert list(client.view_api(return_format="dict")["named_endpoints"]) == ["/search"]
    answer = client.predict(handle_file(scene), "a high tone", threshold=0.1, api_name="/search")
    client.close()
    result = tones.search(tones.encode(scene), "a high tone", threshold=0.1)
    expected = json.loads(FORMATS["json"]([result]))
    expected["moments"] = [moment | {"file": "scene.wav"} for moment in expected["moments"]]
    assert answer == expected
    assert answer["moments"][0]["start"] == approx(12.5, abs=0.1)


def test_a_file_argument_makes_the_server_open_no_address_and_no_path(visitor, scene):
    calls = []

    class Listener(BaseHTTPRequestHandler):
        def do_GET(self):
            calls.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Listener) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        for target in (f"http://127.0.0.1:{listener.server_port}/a.wav", str(scene)):
            file = {"path": target, "url": target, "meta": {"_type": "gradio.FileData"}}
            with pytest.raises(RefusedError, match="opens no address and no path"):
                visitor.outcome(visitor.join("search", file, "low", None, 1, "", None, None))
            with pytest.raises(RefusedError, match="valid string"):
                visitor.outcome(
                    visitor.join("search", "token", [{"in": file}], None, 1, "", None, None)
                )
            for route in ("file=", "proxy="):
                assert visitor.http.get(f"gradio_api/{route}{target}").status_code == 404
        listener.shutdown()
    assert calls == []


def test_twenty_visitors_at_once_each_get_their_own_answer(address, tmp_path):
    together = threading.Barrier(20)

    def visit(start):
        visitor = Visitor(address)
        path = write_tones(tmp_path / f"{start}.wav", 30, [("low", start)])
        together.wait()
        token = visitor.upload(path, "same name.wav")
        visitor.job("encode", token)
        return visitor.best(token, "a low tone")["start"]

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(visit, range(2, 22))) == approx(list(range(2, 22)), abs=0.1)


def test_closing_an_upload_spares_another_visitors_copy(visitor, scene):
    mine, theirs = visitor.upload(scene), visitor.upload(scene)
    visitor.http.delete(f"sources/{mine}")
    with pytest.raises(RefusedError, match="no longer on the server"):
        visitor.job("encode", mine)
    assert visitor.best(theirs, "low")["start"] == approx(4, abs=0.1)


def test_the_archive_serves_its_recordings_and_nothing_else(visitor, archive):
    ranking = visitor.job("rank", visitor.post("hosted/archive"), text="low")
    assert [file["name"] for file in ranking["files"]] == ["inside.wav"]
    assert ranking["coverage"] == "Searched 1 file (20.0 s) and passed over 3."
    assert str(archive.parent) not in json.dumps(ranking)
    outside = ["../outside.wav", str(archive.parent / "outside.wav"), "link.wav", "drive/b.wav"]
    for name in (*outside, ".hidden.wav", "notes.txt"):
        for collection in ("archive", "examples"):
            with pytest.raises(RefusedError, match="no such recording"):
                visitor.post(f"hosted/{collection}", params={"name": name})
    token = visitor.post("hosted/archive", params={"name": "inside.wav"})
    visitor.http.delete(f"sources/{token}")
    assert (archive / "inside.wav").exists()


def test_the_host_may_share_what_links_lead_to(archive):
    assert {"link.wav", "drive/b.wav"} <= set(HostedArchive(archive, follow_links=True).files())


@pytest.mark.parametrize("kind", ["json", "csv", "raven", "fcpxml"])
def test_an_archives_export_names_no_folder_of_the_host(visitor, archive, kind):
    visitor.job("export", token := visitor.post("hosted/archive"), texts=["low"], kind=kind)
    text = visitor.http.get(f"sources/{token}/exports/{kind}").text
    assert "inside" in text and archive.parent.name not in text


def test_an_archives_ranking_holds_every_match(tones, scene):
    moments = tuple(Moment("a", n, n + 0.5, 0.9 if n < 2500 else 0.1) for n in range(3000))
    result = replace(tones.search(tones.encode(scene), "low"), candidates=moments)
    assert len(views.ranking(Survey.of([result]))["moments"]) == 2500 + 1  # and the best guess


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
    for method, route in [("GET", ""), ("GET", "config"), ("POST", "hosted/archive")]:
        assert visitor.http.request(method, route, headers=headers).status_code == status


def test_a_server_is_guarded_without_any_option(tones):
    with serving([tones], "127.0.0.1", None, None) as address:
        assert Visitor(address).http.get("", headers={"Host": "rebound.example"}).status_code == 403


@pytest.mark.parametrize("kind", sorted(set(FORMATS) - {"table"}))
def test_an_export_equals_the_librarys_under_the_same_settings(
    visitor, tones, scene, kind, monkeypatch
):
    token, off = visitor.upload(scene), tones.ensemble.manifest.members[1].name
    options = {"without": [off], "iou": 0.4, "method": "nms", "threshold": 0.2}
    name = visitor.job("export", token, options, texts=["low"], kind=kind)
    assert name == f"scene{FORMATS[kind].suffix}"

    monkeypatch.chdir(scene.parent)
    result = tones.search(tones.encode(scene.name), "low", threshold=0.2)
    result = tones.recombine(result, [off], 0.4, "nms")
    assert result.moments
    expected = FORMATS[kind]([result]).replace(scene.resolve().as_uri(), scene.name)
    assert visitor.http.get(f"sources/{token}/exports/{kind}").text == expected


def test_uploads_are_limited_in_size_length_and_number(visitor, service, tmp_path, monkeypatch):
    path = write_tones(tmp_path / "long.wav", 80, [])
    monkeypatch.setenv("AMR_MAX_HOURS", "0.01")
    with pytest.raises(RefusedError, match="longer than the limit"):
        visitor.job("encode", visitor.upload(path))
    monkeypatch.setenv("AMR_MAX_UPLOAD_MB", "1")
    with pytest.raises(RefusedError, match="larger than the limit of 1 MB"):
        visitor.upload(path)
    for _ in range(sources.UPLOADS_ON_DISK):
        service.sources.add(2**20)
    with pytest.raises(AmrError, match="no room"):
        service.sources.add(2**20)


def test_a_full_queue_refuses_more(visitor, scene, tones, monkeypatch):
    free, embed = threading.Event(), tones.encoder.embed_audio
    monkeypatch.setattr(tones.encoder, "embed_audio", lambda audio: free.wait() and embed(audio))
    token = visitor.upload(write_tones(scene, 11, [("middle", 1.23)]))
    job, waiting = json.dumps({"options": {"token": token}}), []
    try:
        with pytest.raises(RefusedError, match="Queue is full"):
            for _ in range(2 * jobs.QUEUE_SIZE):
                waiting.append(visitor.join("encode", job))
    finally:
        free.set()
    assert json.loads(visitor.outcome(waiting[-1]))["duration"] == 11


def test_an_upload_expires_with_its_features_and_exports(service, tones, tmp_path, monkeypatch):
    source = receive(service, write_tones(tmp_path / "a.wav", 9, [("low", 2.345)]))
    service.export(Options(token=source.token), ["low"], "clips")
    assert entries_of([source.path], stored_entries(tones.cache.folder)) == []
    service.sources.expire()
    assert {".wav", ".safetensors", ".zip"} <= {path.suffix for path in source.folder.rglob("*")}

    monkeypatch.setattr(sources, "LIFETIME", -1)
    service.sources.expire()
    assert list(service.sources.root.iterdir()) == []
    with pytest.raises(AmrError, match="no longer"):
        service.sound(source.token, EVERYTHING, 0, 1)


def test_an_uploads_private_cache_encodes_as_the_retrievers_does(service, scene, monkeypatch):
    cache, calls = service.retrievers["tones"].cache, []
    encode = cache.encode
    monkeypatch.setattr(cache, "encode", lambda *values: calls.append(1) or encode(*values))
    service.recording(Options(token=receive(service, scene).token))
    assert calls == [1]


def test_closing_a_recording_stops_its_encoding(service, tmp_path):
    source, reports = receive(service, write_tones(tmp_path / "a.wav", 500, [])), []

    def close(done, expected):
        reports.append((done, expected))
        service.sources.close(source.token)

    with pytest.raises(AmrError, match="no longer"):
        service.recording(Options(token=source.token), close)
    ((done, expected),) = reports
    assert done < expected == 500


def test_memory_holds_only_recent_recordings_and_older_ones_still_answer(service, scene):
    opened = [receive(service, scene) for _ in range(45)]
    for source in opened:
        service.recording(Options(token=source.token))
    assert sum(bool(source.recordings) for source in opened) == 36
    result = service.fused(Options(token=opened[0].token), "low")
    assert result.moments[0].start == approx(4, abs=0.1)


@pytest.mark.parametrize("name", ["../../a.wav", "..", "C:\\b\\a.wav", "鳥" * 300, "a\0.wav"])
def test_any_file_name_stays_in_its_folder(service, scene, name):
    source = receive(service, scene, name)
    assert source.path.resolve().parent == source.folder.resolve() / "upload"
    assert service.recording(Options(token=source.token)).duration == 30


@pytest.mark.parametrize(
    ("channels", "rate"),
    [(1, RATE), (6, 44_100), (1, 1000), (2, 96_001), (2, 192_000), (1, 768_000)],
)
def test_sound_is_cut_on_the_sample_at_any_rate(service, tmp_path, channels, rate):
    samples = np.zeros((3 * rate, channels), np.float32)
    samples[2 * rate], samples[rate * 5 // 2] = 0.5, np.nan
    soundfile.write(path := tmp_path / "click.wav", samples, rate, "FLOAT")
    options = Options(token=receive(service, path).token)
    service.recording(options)
    piece, played = soundfile.read(
        io.BytesIO(service.sound(options.token, EVERYTHING, 1.5, 10)), always_2d=True
    )
    assert piece.shape == (approx(1.5 * played, abs=1), 2 if channels == 2 else 1)
    assert piece[:, 0].argmax() == played / 2


def test_a_curve_that_members_share_counts_once_in_the_spread(tones, scene):
    result = tones.search(tones.encode(scene), "low")
    shared, lone = np.full(300, 0.2), np.full(300, 0.6)
    curves = zip(result.members, [shared] * 4 + [lone], strict=True)
    result = replace(result, members=tuple(replace(m, curve=curve) for m, curve in curves))
    mean, lowest, highest = b64decode(views.consensus(result)["curves"]["bytes"])[:3]
    assert (mean, lowest, highest) == (0.4 * 255, 0.2 * 255, 0.6 * 255)


def test_the_stand_alone_page_needs_no_gradio_and_names_no_folder(tones, scene):
    check = "import sys, amr_core.ui.standalone; sys.exit('gradio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
    html = timeline_page([tones.search(tones.encode(scene), "low")])
    assert scene.name in html
    assert str(scene.parent) not in html
