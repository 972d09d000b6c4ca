import os

import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("browser")


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    os.environ["AMR_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def retriever(_private_cache):
    """The shipped weights."""
    from amr_core import Retriever

    return Retriever("builtin", device="cpu")


@pytest.fixture
def tone_retriever(tmp_path, monkeypatch):
    """Finds tones, with an empty cache."""
    from tones import ToneEncoder, curve_ensemble

    from amr_core import Retriever

    monkeypatch.setenv("AMR_CACHE_DIR", str(tmp_path / "cache"))
    return Retriever(ToneEncoder(), ensemble=curve_ensemble())


@pytest.fixture
def amr(monkeypatch, capfd):
    """Runs the command in this process; returns its status, output and errors."""
    import logging

    from amr_core.cli import main
    from amr_core.encoders import ENCODERS

    monkeypatch.setitem(ENCODERS, "tones", "tones:ToneEncoder")

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["amr", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        logging.getLogger("amr_core").handlers.clear()
        out, err = capfd.readouterr()
        code = stop.value.code or 0
        return (1, out, f"{err}{code}\n") if isinstance(code, str) else (code, out, err)

    return run
