"""What the page asks of the engine, without a server."""

import io
import subprocess
import sys
import threading
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from page_tones import RATE, query, write_tones
from pytest import approx

from amr_core import AmrError
from amr_core.core.results import Moment
from amr_core.features.storage import entries_of, stored_entries
from amr_core.formats.survey import Survey
from amr_core.ui import sources, tasks, views
from amr_core.ui.downloads import write_export
from amr_core.ui.service import Service
from amr_core.ui.standalone import timeline_page
from amr_core.ui.work import Query, Work

LOW = Query(**query("low"))


@pytest.fixture
def scene(tmp_path):
    return write_tones(tmp_path / "scene.wav", 30, [("low", 4), ("high", 12.5)])


@pytest.fixture
def service(tones, tmp_path):
    """As on a public host."""
    return Service([tones], sources.Sources(tmp_path / "uploads"), keep_features=False)


def receive(service, path, name="scene.wav"):
    """The work on an upload."""
    (folder := service.sources.gradio_folder / "digest").mkdir(exist_ok=True)
    (folder / "sent").write_bytes(path.read_bytes())
    return Work(sources=[service.sources.adopt(folder / "sent", name)], queries=[LOW])


def test_an_archives_ranking_holds_every_match(tones, scene):
    moments = tuple(Moment("a", n, n + 0.5, 0.9 if n < 2500 else 0.1) for n in range(3000))
    result = replace(tones.search(tones.encode(scene), "low"), candidates=moments)
    rows = views.ranking(Survey.of([result]), LOW, None, least=0.5)["moments"]
    assert sum(row["score"] > 0.5 for row in rows) == 2500 < len(rows)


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
    left = {path.name for path in service.sources.root.rglob("*")}
    assert left == {"in-use"} and not cut_off.exists()
    with pytest.raises(AmrError, match="no longer"):
        service.sound(work, "", 0, 1)


def test_a_killed_servers_uploads_go_and_a_living_ones_stay(service, scene):
    folder, living = service.sources.gradio_folder, service.source(receive(service, scene))
    (upload := folder / "received" / "private.wav").parent.mkdir()
    upload.touch()
    killed = f"""
import os, pathlib
from amr_core.ui.sources import Sources
sources = Sources(pathlib.Path({str(folder)!r}))
sources.adopt(pathlib.Path({str(upload)!r}), "private.wav")
os._exit(1)
"""
    subprocess.run([sys.executable, "-c", killed])
    assert len(list(folder.rglob("private.wav"))) == 1
    sources.Sources(folder).expire()
    assert not list(folder.rglob("private.wav")) and living.path.exists()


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
