"""A browser and a server for each module."""

import pytest
from page_browser import Tab, chromium
from page_tones import served, tone_retriever, write_tones


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def tones():
    return tone_retriever()


@pytest.fixture(scope="module")
def address(tones, tmp_path_factory):
    with served([tones], tmp_path_factory.mktemp("uploads")) as address:
        yield address


@pytest.fixture
def visit(browser, address):
    """Opens tabs, and checks that none met a script error or called another host."""
    tabs = {}

    def visit(encoder=None, at=address, route=None):
        tabs[tab := Tab(browser)] = at
        if route:
            tab.page.route(f"{at}**", route)
        tab.page.goto(at)
        if encoder:
            tab["#encoder"].select_option(encoder)
        return tab

    yield visit
    browser.set_offline(False)
    for tab, at in tabs.items():
        tab.page.evaluate("localStorage.clear(), localStorage.setItem = () => {}")
        tab.page.close()
        assert tab.faults == []
        ours = at, address, "blob:", "about:"
        assert [url for url in tab.requests if not url.startswith(ours)] == []


@pytest.fixture
def scene(tmp_path):
    """In Sun's AU format, which browsers cannot play. The high tone spans two pieces of sound."""
    return write_tones(tmp_path / "scene.au", 60, [("low", 5), ("high", 28.5), ("low", 50)])


@pytest.fixture
def tab(visit, scene):
    tab = visit()
    tab.upload(scene)
    tab.search("a high tone")
    return tab
