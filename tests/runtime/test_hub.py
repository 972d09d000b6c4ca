"""Downloads that fail, against a mock of the hub on loopback."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, hf_hub_download

from amr_core.core.errors import AmrError, DownloadError
from amr_core.encoders import ENCODERS, load_encoder
from amr_core.runtime import hub as client
from amr_core.runtime import refusal
from amr_core.runtime.hub import REVISIONS, fetch

CONTENT = b"the whole file"


class MockHub(BaseHTTPRequestHandler):
    """Answers each request with the server's next fault, and properly when none is left."""

    def do_HEAD(self):
        self.server.paths.append(self.path)
        fault = next(self.server.faults, None)
        if fault == "slow":
            threading.Event().wait(0.3)
        with suppress(ConnectionError):  # the client has given up waiting
            self.send_file_headers(fault if isinstance(fault, int) else 200)

    def do_GET(self):
        if next(self.server.cuts, False):  # ends early, and says nothing of it
            self.send_response(200)
            self.end_headers()
            self.wfile.write(CONTENT[:5])
        else:
            self.send_file_headers(200)
            self.wfile.write(CONTENT)

    def send_file_headers(self, status):
        self.send_response(status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.send_header("ETag", '"abc"')
        revision = self.path.split("/")[-2]
        self.send_header("X-Repo-Commit", "0" * 40 if revision == "main" else revision)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHub) as server:
        server.faults, server.cuts, server.paths = iter([]), iter([]), []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("AMR_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setattr("time.sleep", lambda seconds: None)
        yield server
        server.shutdown()


def fetched(repository="someone/model"):
    return (fetch(repository, "weights") / "weights").read_bytes()


def disconnect(hub):
    hub.shutdown()
    hub.server_close()


@pytest.mark.parametrize("fault", [429, 500, 503, "slow"])
def test_a_passing_fault_is_waited_out(hub, fault, monkeypatch):
    monkeypatch.setattr(client, "CONNECT_SECONDS", 0.1)
    hub.faults = iter([fault] * 3)
    assert fetched() == CONTENT


def test_a_transfer_that_breaks_is_made_again(hub):
    hub.cuts = iter([True, True])
    assert fetched() == CONTENT


def test_an_interrupted_xet_download_is_made_again_and_then_explained(hub, monkeypatch):
    def download(*args, **kwargs):
        if next(interruptions, False):
            raise RuntimeError("Data processing error: CAS service error")
        return hf_hub_download(*args, **kwargs)

    monkeypatch.setattr(client, "hf_hub_download", download)
    interruptions = iter([True] * 4)
    with pytest.raises(AmrError, match="try again later"):
        fetched()
    assert fetched() == CONTENT


def test_a_hub_that_stays_busy_does_not_change_the_encoder(hub):
    hub.faults = iter(lambda: 503, None)
    with pytest.raises(AmrError, match=r"OpenFLAM.*try again later"):
        load_encoder()


@pytest.mark.parametrize("faults", [[401], [403], [404], [503, 503, 403]], ids=str)
def test_a_refusal_is_not_retried(hub, faults):
    hub.faults = iter(faults)
    with pytest.raises(DownloadError, match="refused"):
        fetched()


@pytest.fixture
def default_encoder(monkeypatch):
    monkeypatch.setitem(ENCODERS, "builtin", "tones:ToneEncoder")
    monkeypatch.setenv("AMR_FLOAT32", "1")  # so that the mock checkpoint is never read
    return lambda: load_encoder(device="cpu").name


def test_a_refusal_of_flam_is_remembered_for_a_while(hub, default_encoder, monkeypatch, caplog):
    hub.faults = iter(lambda: 403, None)
    assert default_encoder() == default_encoder() == "tones" and len(hub.paths) == 1
    assert caplog.text.count("access is refused. Using the built-in encoder.") == 2
    hub.faults = iter([])
    monkeypatch.setattr(refusal, "SECONDS", 0)
    assert default_encoder() == "flam"


def test_naming_flam_asks_the_hub_again(hub, default_encoder):
    hub.faults = iter([403])
    assert default_encoder() == "tones"
    assert load_encoder("flam", device="cpu").name == default_encoder() == "flam"


def test_being_offline_is_not_remembered(hub, default_encoder, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert default_encoder() == "tones"
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    assert default_encoder() == "flam"


def test_offline_only_what_was_downloaded_is_there(hub):
    assert fetched() == CONTENT
    disconnect(hub)
    assert fetched() == CONTENT
    with pytest.raises(DownloadError, match="cannot reach it"):
        fetched("someone/other")


def test_offline_mode_asks_nothing(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(DownloadError):
        fetched()
    assert hub.paths == []


def test_a_space_is_never_taken_to_be_offline(hub, monkeypatch):
    monkeypatch.setenv("SPACE_ID", "someone/space")
    disconnect(hub)
    with pytest.raises(AmrError, match="try again later"):
        fetched()


def test_a_pinned_model_ignores_its_main_branch(hub):
    repository = "openai/whisper-base"
    hf_hub_download(repository, "weights")
    assert fetch(repository, "weights").name == REVISIONS[repository]
