"""Retrievers and long recordings for the page's tests, and a visitor without a browser."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import pytest
import soundfile
from tones import PITCHES, ToneEncoder

from amr_core.ensemble.candidates import CUTTERS
from amr_core.ensemble.manifest import Manifest, MemberSpec
from amr_core.retriever import Retriever
from amr_core.ui.answers import PARTS
from amr_core.ui.blocks import build_page
from amr_core.ui.hosted import HostedArchive
from amr_core.ui.server import serving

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


def query(text: str, **fields: Any) -> dict[str, Any]:
    return {"id": 0, "name": text, "text": text, **fields}


def work_on(source: dict[str, Any], *queries: dict[str, Any], **settings: Any) -> dict[str, Any]:
    return {"sources": [source], "queries": list(queries), **settings}


@contextmanager
def served(
    retrievers: Sequence[Retriever], folder: Path, archive: Path | None = None, **options: Any
) -> Iterator[str]:
    """A page whose uploads go into `folder`, and its address."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", str(folder))
        patch.setattr("gradio.context.Context.id", 0)  # components are numbered as in a new process
        demo = build_page(retrievers, archive and HostedArchive(archive))
        with serving(demo, **options) as address:
            yield address


class Visitor:
    """Makes the calls that the page makes."""

    def __init__(self, address: str) -> None:
        self.http = httpx2.Client(base_url=address, timeout=300, verify=False, trust_env=False)
        self.http.headers["Connection"] = "close"  # or the server may drop one as it is reused
        config, self.name = self.http.get("config").json(), secrets.token_hex(8)
        self.events = {each["api_name"]: each["id"] for each in config["dependencies"]}
        (self.component,) = (c["id"] for c in config["components"] if c["type"] == "html")

    def post(self, address: str, **options: Any) -> Any:
        response = self.http.post(f"gradio_api/{address}", **options)
        if response.is_error:
            raise RefusedError(response.text)
        return response.json()

    def call(self, function: str, **values: Any) -> Any:
        call = {"component_id": self.component, "fn_name": function, "session_hash": self.name}
        return _value(self.post("component_server", json=call | {"data": values}))

    def upload(self, path: Path, name: str | None = None, begun: dict | None = None) -> Any:
        (sent,) = self.post("upload", files={"files": (secrets.token_hex(8), path.read_bytes())})
        return self.call("receive", path=sent, name=name or path.name, begun=begun)

    def join(self, event: str, data: Sequence[object] = (), event_data: object = None) -> str:
        session = secrets.token_hex(8)
        job = {"fn_index": self.events[event], "session_hash": session, "data": data}
        self.post("queue/join", json=job | {"event_data": event_data})
        return session

    def submit(self, part: str, work: dict[str, Any], **need: Any) -> str:
        event = next(e for e, parts in PARTS.items() if part in [p.__name__ for p in parts])
        needs = {part: {"part": part, **need}}
        job = {"id": secrets.token_hex(8), "visitor": self.name, "work": work, "needs": needs}
        return self.join(event, event_data={"job": json.dumps(job)})

    def outcome(self, session: str) -> Any:
        stream = self.http.get("gradio_api/queue/data", params={"session_hash": session}).text
        messages = [json.loads(line.removeprefix("data:")) for line in stream.split("\n") if line]
        (last,) = (message for message in messages if message["msg"] == "process_completed")
        if not last["success"]:
            raise RefusedError(last["output"]["error"])
        return last["output"]["data"][0]

    def ask(self, part: str, work: dict[str, Any], **need: Any) -> Any:
        return _value(json.loads(self.outcome(self.submit(part, work, **need)))["answers"][part])

    def best(self, source: dict[str, Any], text: str) -> dict[str, Any]:
        return self.ask("ranking", work_on(source, query(text)))["moments"][0]

    def surveyed(self, text: str, **fields: Any) -> dict[str, Any]:
        """The work after a search of the archive."""
        archive, asked = {"kind": "archive", "name": ""}, query(text, **fields)
        return work_on(archive, asked | {"listing": self.ask("survey", work_on(archive, asked))})

    def export(self, work: dict[str, Any], kind: str) -> httpx2.Response:
        return self.http.get(f"gradio_api/file={self.ask('export', work, kind=kind)}")


def _value(reply: dict[str, Any]) -> Any:
    if "error" in reply:
        raise RefusedError(reply["error"])
    return reply["value"]
