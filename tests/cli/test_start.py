"""A search of a cached file starts quickly, because it leaves the slow libraries unloaded."""

import subprocess
import sys

import pytest
from tiny_encoders import write_checkpoint

from amr_core.runtime.files import ASSETS

SLOW = {
    "gradio",
    "pandas",
    "plotly",
    "ray",
    "scipy.optimize",
    "scipy.signal",
    "scipy.stats",
    "sympy",
    "torch._dynamo",
    "transformers",
}


@pytest.mark.parametrize("encoder", ["builtin", "flam"])
def test_a_new_query_loads_no_slow_library(encoder, amr, tmp_path):
    arguments = ["--encoder", encoder, "--device", "cpu", ASSETS / "storm.ogg"]
    if encoder == "flam":
        arguments += ["--checkpoint", write_checkpoint("flam", tmp_path / "flam").parent]
    assert amr("search", "a dog barks", *arguments)[0] == 0
    command = [sys.executable, "-X", "importtime", "-m", "amr_core", "search", "rain", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "torch" in imported
    assert imported & SLOW == set()


def test_a_command_that_loaded_triton_ends_without_a_report_of_leaks():
    pytest.importorskip("triton")
    script = "import triton; from amr_core.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
