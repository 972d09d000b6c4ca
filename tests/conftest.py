import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    os.environ["AMR_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def retriever(_private_cache):
    """The shipped weights."""
    from amr_core import Retriever

    return Retriever("builtin", device="cpu")
