"""Driving the page in Chromium, and measuring what it plays."""

import csv
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import BrowserContext, Locator, Page, Route, expect, sync_playwright

TIMEOUT = 180_000  # milliseconds; the first search may download the models
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
]
# Notes the length and pitch of all that is sent to the speakers. Pitch is from zero crossings.
_AUDIO_PROBE = """
window.played = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when, offset, seconds) {
  const rate = this.buffer.sampleRate;
  const samples = this.buffer.getChannelData(0).subarray(offset * rate, (offset + seconds) * rate);
  const rises = samples.filter((sample, at) => sample > 0.05 && samples[at - 1] <= 0.05).length;
  played.push({ seconds, rises, held: this.buffer.duration });
  start.call(this, when, offset, seconds);
};
"""


@contextmanager
def chromium() -> Iterator[BrowserContext]:
    """One profile for all tabs, which then load Gradio and Plotly once."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no chromium on PATH.")
    expect.set_options(timeout=TIMEOUT)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        context = browser.new_context(
            viewport={"width": 1366, "height": 900}, reduced_motion="reduce"
        )
        context.set_default_timeout(TIMEOUT)
        context.add_init_script(_AUDIO_PROBE)
        yield context
        browser.close()


class Tab:
    def __init__(self, browser: BrowserContext) -> None:
        self.page: Page = browser.new_page()
        self.faults: list[str] = []
        self.requests: list[str] = []
        self.page.on("pageerror", lambda error: self.faults.append(error.stack or str(error)))
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("filechooser", lambda _: None)  # so that none opens before it is watched
        self.rows = self.page.locator("#moments .moment")
        self.notices = self.page.locator("#notices")

    def __getitem__(self, selector: str) -> Locator:
        return self.page.locator(selector)

    def hold(self, pattern: str, number: int) -> Callable[[], Route]:
        """Hold back one matching request, counted from 1. The function returned waits for it."""
        routes: list[Route] = []

        def handle(route: Route) -> None:
            routes.append(route)
            if len(routes) != number:
                route.continue_()

        def held() -> Route:
            while len(routes) < number:
                self.page.evaluate("new Promise(requestAnimationFrame)")
            return routes[number - 1]

        self.page.route(pattern, handle)
        return held

    def drop(self, *paths: Path) -> None:
        self.page.set_input_files("#file", paths)

    def upload(self, path: Path) -> None:
        self.drop(path)
        expect(self["#title"]).to_have_text(path.name)

    def pick(self, button: str, path: Path) -> None:
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_role("button", name=button).click()
        chooser.value.set_files(path)

    def ask(self, text: str) -> None:
        self.page.fill("#query", text)
        self.page.press("#query", "Enter")

    def search(self, text: str) -> None:
        self.ask(text)
        self.wait_for_answer(text)
        self.page.keyboard.press("Escape")

    def wait_for_answer(self, query: str) -> None:
        expect(self["#queries [aria-pressed=true]:has(.tally) .name"]).to_have_text(query)
        self.settle()

    def settle(self) -> None:
        expect(self["[aria-busy=true]"]).to_have_count(0)

    def press(self, *keys: str) -> None:
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def times(self, row: int = 0) -> list[float]:
        text = self["#moments .time"].nth(row).inner_text()
        return [_seconds(part) for part in re.findall(r"[\d:.]+", text)]

    def played(self) -> tuple[float, float, float]:
        """Once playing has ended: its seconds, its pitch in hertz, and where the playhead is."""
        self.page.wait_for_function("() => played.length")
        expect(self["#play"]).to_have_attribute("data-state", "stopped")
        parts = self.page.evaluate("played.splice(0)")
        assert all(part["held"] < 20 for part in parts)
        seconds = sum(part["seconds"] for part in parts)
        hertz = sum(part["rises"] for part in parts) / seconds
        return seconds, hertz, _seconds(self.page.inner_text("#clock"))

    def plot(self, expression: str) -> Any:
        """Evaluate something of the timeline's figure, `plot`, once it is up to date."""
        self.settle()
        self["#plot .main-svg"].first.wait_for()
        frames = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
        return self["#plot"].evaluate(f"async plot => (await {frames}, {expression})")

    def view(self) -> list[float]:
        return self.plot("plot.layout.xaxis.range")

    def bars(self, kind: str = "consensus", field: str = "base") -> list[list[Any]]:
        """For each band of a kind, where its bars start."""
        return self.plot(f"plot.data.filter(t => t.name === '{kind}').map(t => t.{field})")

    def point(self, selector: str, time: float) -> tuple[float, float]:
        """Where a time lies on the screen, in the band that a selector names."""
        start, end = self.view()
        stage, row = (self[one].first.bounding_box() for one in ("#stage", selector))
        assert stage and row
        x = stage["x"] + stage["width"] * (time - start) / (end - start)
        return x, row["y"] + row["height"] / 2

    def drag(self, start: float, end: float) -> None:
        first, last = (self.point(".band.waveform", time) for time in (start, end))
        self.page.mouse.move(*first)
        self.page.mouse.down()
        self.page.mouse.move(*last)
        self.page.mouse.up()

    def export(self, title: str, folder: Path) -> Path:
        if self["#export"].get_attribute("open") is None:
            self.page.click("#export summary")
        with self.page.expect_download() as download:
            self.page.locator("#formats button", has_text=re.compile(f"^{title}")).click()
        download.value.save_as(path := folder / download.value.suggested_filename)
        return path

    def table(self, title: str, folder: Path) -> list[dict[str, str]]:
        with self.export(title, folder).open(encoding="utf-8") as file:
            return sorted(csv.DictReader(file), key=lambda row: float(row.get("start", 0)))


def _seconds(clock: str) -> float:
    return sum(float(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))
