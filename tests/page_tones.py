"""Retrievers and long recordings for the page's tests, and a visitor without a browser."""

import json
import secrets
from collections.abc import Sequence
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import soundfile
from tones import PITCHES, ToneEncoder

from amr_core.ensemble.candidates import CUTTERS
from amr_core.ensemble.manifest import Manifest, MemberSpec
from amr_core.retriever import Retriever

RATE = 8000
TONE_SECONDS = 3
Tones = Sequence[tuple[str, float]]  # pitch and start


def tone_retriever(name: str = "tones", members: int = 5) -> Retriever:
    """Members that cut the relevance curve, in a family for each way to cut it."""
    kinds = islice(cycle(product((0.3, 0.5, 1.0), CUTTERS)), members)
    specs = [
        MemberSpec(name=f"{cutter}-{number}", family=cutter, cutter=cutter, seconds=seconds)
        for number, (seconds, cutter) in enumerate(kinds)
    ]
    return Retriever(ToneEncoder(name=name), ensemble=Manifest(members=specs, threshold=0.3))


def write_tones(path: Path, seconds: int, tones: Tones) -> Path:
    samples = np.zeros(seconds * RATE, np.int16)
    times = np.arange(TONE_SECONDS * RATE) / RATE
    for pitch, start in tones:
        first = round(start * RATE)
        samples[first : first + len(times)] = 12000 * np.sin(2 * np.pi * PITCHES[pitch] * times)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)
    return path


class RefusedError(Exception):
    """Carries the server's sentence."""


class Visitor:
    """Makes the calls that the page makes."""

    def __init__(self, address: str) -> None:
        self.http = httpx2.Client(base_url=address, timeout=300, verify=False, trust_env=False)
        self.http.headers["Connection"] = "close"  # or the server may drop one as it is reused
        functions = self.http.get("config").json()["dependencies"]
        self.jobs = {function["api_name"]: function["id"] for function in functions}

    def post(self, address: str, **options: Any) -> Any:
        response = self.http.post(address, **options)
        if response.is_error:
            raise RefusedError(response.text)
        return response.json()

    def upload(self, path: Path, name: str | None = None) -> str:
        files = {"files": (name or path.name, path.read_bytes())}
        return self.post("gradio_api/upload", files=files)[0]

    def join(self, name: str, *data: object) -> str:
        session = secrets.token_hex(8)
        job = {"fn_index": self.jobs[name], "session_hash": session, "data": data}
        self.post("gradio_api/queue/join", json=job)
        return session

    def outcome(self, session: str) -> Any:
        stream = self.http.get("gradio_api/queue/data", params={"session_hash": session}).text
        messages = [json.loads(line.removeprefix("data:")) for line in stream.split("\n") if line]
        (last,) = (message for message in messages if message["msg"] == "process_completed")
        if not last["success"]:
            raise RefusedError(last["output"]["error"])
        return last["output"]["data"][0]

    def job(self, name: str, token: str, options: dict | None = None, **values: object) -> Any:
        values["options"] = {"token": token, **(options or {})}
        return json.loads(self.outcome(self.join(name, json.dumps(values))))

    def best(self, token: str, text: str) -> dict[str, Any]:
        return self.job("answer", token, text=text, proposals=True)["moments"][0]
