"""ZeroGPU: the real `spaces` package, against a mock of its device API on loopback."""

import json
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
import torch
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from page_tones import Visitor, work_on
from tones import ToneEncoder, write_tones

from amr_core.runtime.files import ASSETS
from amr_core.ui import zerogpu

pytest.importorskip("spaces")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="ZeroGPU forks, on Linux")


class DeviceApi(BaseHTTPRequestHandler):
    def do_POST(self):
        address = urlsplit(self.path)
        self.server.calls.append((address.path, dict(parse_qsl(address.query))))
        grant = {"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "GPU-0", "allowToken": "token"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(grant).encode())


@pytest.fixture
def device_api():
    with ThreadingHTTPServer(("127.0.0.1", 0), DeviceApi) as server:
        server.calls = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def space(device_api, tmp_path):
    """A client of app.py."""
    (tmp_path / "cgroup").write_text("0::/space\n")
    environment = os.environ | {
        "SPACES_ZERO_GPU": "1",
        "SPACES_ZERO_DEVICE_API_URL": f"http://127.0.0.1:{device_api.server_port}",
        "ZEROGPU_OFFLOAD_DIR": str(tmp_path / "tensors"),
        "ZEROGPU_PROC_SELF_CGROUP_PATH": str(tmp_path / "cgroup"),
        "ZEROGPU_MMAP_AUTOPRUNE_PATTERN": "nothing",  # or it deletes models from the hub's cache
        "TMPDIR": str(tmp_path),
        "AMR_CACHE_DIR": str(tmp_path / "cache"),
    }
    command = [sys.executable, Path(__file__).with_name("zerogpu_app.py")]
    options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, env=environment, **options) as app:
        try:
            address = next(line.split()[-1] for line in app.stdout if "http://127.0.0.1" in line)
            yield Client(address, verbose=False, analytics_enabled=False)
        finally:
            os.killpg(app.pid, signal.SIGKILL)  # its worker too


def test_the_space_starts_encodes_on_the_gpu_once_and_searches(space, device_api, tmp_path):
    def search(path, query):
        job = space.submit(handle_file(path), query, api_name="/search")
        return job.result(timeout=150)["moments"][0]

    assert [path for path, _ in device_api.calls] == ["/startup-report"]
    (tmp_path / "notes.wav").write_text("These are not samples.")
    with pytest.raises(AppError, match="not an audio or video file"):
        search(tmp_path / "notes.wav", "a dog barks")
    assert len(device_api.calls) == 1  # a bad file costs no quota

    assert search(ASSETS / "yard.ogg", "a man speaks")["start"] == pytest.approx(24, abs=1)
    assert round(search(ASSETS / "yard.ogg", "a dog barks")["start"]) in (12, 44)
    calls = device_api.calls[1:]
    assert [path for path, _ in calls] == ["/schedule", "/allow", "/release"]
    assert int(calls[0][1]["durationSeconds"]) <= 15 and calls[2][1]["fail"] == "false"

    # Had the worker disagreed with the CPU, this file would not be sent to it.
    visitor = Visitor(space.src)  # as the page, which encodes in a thread of its own
    assert visitor.ask("overview", work_on(visitor.upload(ASSETS / "farm.ogg")))["duration"] > 10
    assert [path for path, _ in device_api.calls[4:]] == ["/schedule", "/release"]


def test_the_cpu_takes_over_from_a_gpu_that_disagrees(tone_retriever, monkeypatch, tmp_path):
    class WrongEncoder(ToneEncoder):
        def embed_audio(self, windows):
            return super().embed_audio(windows).flip(2)

    wrong = WrongEncoder()
    monkeypatch.setattr(zerogpu, "build_encoder", lambda *_: wrong)
    monkeypatch.setattr(zerogpu, "fast_dtype", lambda device: torch.bfloat16)
    zerogpu.encode_on_gpu(tone_retriever)
    for start in (2, 5):
        path = write_tones(tmp_path / f"{start}.wav", 9, [("low", start, 8)])
        found = tone_retriever.search(tone_retriever.encode(path), "low").moments[0]
        assert found.start == pytest.approx(start, abs=0.1)
    assert wrong.windows_embedded == 1
