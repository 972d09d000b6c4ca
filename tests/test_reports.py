"""Twenty faults that users reported of similar tools, and where each is tested.

 1 a flat or negative curve                here
 2 an empty query                          test_search: bad_input_gets_one_sentence
 3 another encoder's features              test_cache: another_encoders_features_are_never_used
 4 a file embeds differently each time     here
 5 stereo differs from mono                here; test_audio: every_format_gives_the_same_moment
 6 one text, window or member crashes      here
 7 a checkpoint with a key more or less    here; test_encoders: a_wrong_file_is_named
 8 hours of audio exhaust the memory       here
 9 192 kHz fails                           test_audio: every_format_gives_the_same_moment
10 late times drift, or are not rounded    test_encoding: short_clips_last_windows_and_late_moments
11 a click plays another stretch           test_page: moments_play_at_the_right_time_past_the_hour
12 Raven's times across files              test_exports: raven_times_run_on_across_files
13 one interface ignores an option         here
14 fused scores above 1                    test_fusion: cases_that_the_usual_package_gets_wrong
15 a weight of 0 gives NaN                 the same
16 the tab's memory grows with each file   test_page: the_tab_keeps_nothing_of_earlier_recordings
17 the plot cannot be clicked              test_page: play_a_key_a_row_a_bar_and_a_lane_each_...
18 M4A, or a Chinese file name, fails      test_audio: every_format_..., any_file_name
19 an MP3's stated length is wrong         test_audio: every_format_..., a_file_cut_short_...
20 FFmpeg is not installed                 here
"""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
import torch
from gradio_client import Client, handle_file
from page_tones import served
from test_audio import SAVED_AS
from tiny_encoders import write_checkpoint
from tones import ToneEncoder, curve_ensemble, times, tones, write_tones

from amr_core import Retriever
from amr_core.encoders import load_encoder
from amr_core.features.encoding import encode_file

pytestmark = pytest.mark.filterwarnings("ignore:::gradio.queueing")


@pytest.mark.parametrize("slope", [0, 4], ids=["constant", "from -5 to -1"])
def test_a_flat_or_negative_curve_is_shown_from_0_to_1(slope, tmp_path, monkeypatch):
    encoder = ToneEncoder()
    monkeypatch.setattr(
        encoder,
        "relevance",
        lambda frames, texts: (slope * frames[:, 0] - 5).sigmoid().expand(len(texts.bias), -1),
    )
    retriever = Retriever(encoder)
    result = retriever.search(
        retriever.encode(write_tones(tmp_path / "a.wav", 20, [("low", 3, 6)])), "low"
    )
    curves = np.stack([member.curve for member in result.members])
    assert ((curves >= 0) & (curves <= 1)).all()
    assert result.candidates and all(0 <= moment.score <= 1 for moment in result.candidates)


def test_a_file_and_its_stereo_twin_encode_alike_under_any_seed(retriever, tmp_path):
    samples, frames = tones(25, [("high", 22, 25)], 48000), []
    for channels in (1, 2):
        torch.manual_seed(channels)
        soundfile.write(path := tmp_path / "a.wav", np.tile(samples[:, None], channels), 48000)
        frames.append(encode_file(path, retriever.encoder).frames)
    np.testing.assert_array_equal(*frames)


def test_one_query_one_window_and_one_member(tmp_path):
    retriever = Retriever(ToneEncoder(), ensemble=curve_ensemble().keeping(["curve-0.3"]))
    recording = retriever.encode(write_tones(tmp_path / "a.wav", 3, [("low", 1, 2)]))
    found = retriever.search(recording, "low").moments
    np.testing.assert_allclose(times(found), [[1, 2]], atol=0.06)


def test_a_checkpoint_from_an_older_transformers_loads(tmp_path):
    path = write_checkpoint("flam", tmp_path / "flam")
    expected = load_encoder("flam", path.parent, "cpu").embed_text(["a dog"]).vectors
    content = torch.load(path, weights_only=False)
    content.get("model", content)["text_branch.embeddings.position_ids"] = torch.arange(9)[None]
    torch.save(content, path)
    assert load_encoder("flam", path.parent, "cpu").embed_text(["a dog"]).vectors.equal(expected)


def test_an_hour_is_encoded_without_holding_its_samples(tmp_path):
    soundfile.write(path := tmp_path / "hour.flac", np.zeros(3600 * 8000, np.int16), 8000)
    tracemalloc.start()
    recording = encode_file(path, ToneEncoder())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert recording.duration == 3600 and peak < 50e6  # the samples alone are 230 MB


def test_a_threshold_means_the_same_in_the_library_the_command_and_the_server(
    amr, tone_retriever, tmp_path
):
    path = write_tones(tmp_path / "a.wav", 20, [("low", 3, 6), ("low", 12, 15), ("high", 12, 15)])
    recording = tone_retriever.encode(path)
    usual = tone_retriever.search(recording, "low").moments
    threshold = (usual[0].score + usual[1].score) / 2
    strict = tone_retriever.search(recording, "low", threshold=threshold).moments
    assert (len(usual), len(strict)) == (2, 1)

    tone_retriever.ensemble.manifest.save(tmp_path / "curves")
    options = "--encoder", "tones", "--ensemble", tmp_path / "curves", "--threshold", threshold
    printed = json.loads(amr("search", "low", path, "--format", "json", *options)[1])
    with served([tone_retriever], tmp_path / "uploads") as address:
        client = Client(address, verbose=False, analytics_enabled=False)
        answered = client.predict(handle_file(path), "low", threshold, api_name="/search")
    for answer in (printed, answered):
        assert [moment["start"] for moment in answer["moments"]] == [strict[0].start]


def test_no_program_is_needed_to_decode(tmp_path):
    script = (
        "import sys, pathlib; from amr_core.audio.decoding import read_audio; "
        "print(len(read_audio(pathlib.Path(sys.argv[1]), 16000)) // 16000)"
    )
    command = [sys.executable, "-c", script, SAVED_AS["m4a"](tmp_path)]
    assert subprocess.check_output(command, env={"PATH": ""}, text=True) == "8\n"
