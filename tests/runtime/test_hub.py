"""Downloads that fail, against a stand-in for the hub on this machine."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

FETCH = """
from amr_core.errors import DownloadError
from amr_core.hub import fetch
try:
    print((fetch("someone/model", "weights") / "weights").read_text())
except DownloadError as error:
    print(error)
"""


class Hub(BaseHTTPRequestHandler):
    content = b"the whole file"
    whole = True

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.content)))
        self.send_header("ETag", '"abc"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()

    def do_GET(self):
        if self.whole:
            self.do_HEAD()
            self.wfile.write(self.content)
        else:  # ends early, and says nothing of it
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.content[:5])


@pytest.fixture
def hub():
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def fetched(hub, home):
    settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": str(home)}
    return subprocess.check_output(
        [sys.executable, "-c", FETCH], env=os.environ | settings, text=True
    )


def test_a_broken_download_is_one_sentence_and_a_whole_one_needs_no_network(
    hub, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(Hub, "whole", False)
        assert "could not be downloaded" in fetched(hub, tmp_path / "a")
    assert fetched(hub, tmp_path / "a") == "the whole file\n"
    hub.shutdown()
    hub.server_close()
    assert fetched(hub, tmp_path / "a") == "the whole file\n"
    assert "could not be downloaded" in fetched(hub, tmp_path / "b")
