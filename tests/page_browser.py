"""Driving the page in Chromium, and measuring what it plays."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import BrowserContext, Page, expect, sync_playwright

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
    """One profile for all tabs, which then load Plotly once. The page keeps nothing in it."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no chromium on PATH.")
    expect.set_options(timeout=TIMEOUT)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        context = browser.new_context(viewport={"width": 1366, "height": 900})
        context.set_default_timeout(TIMEOUT)
        context.add_init_script(_AUDIO_PROBE)
        yield context
        browser.close()


class Tab:
    def __init__(self, browser: BrowserContext, address: str, encoder: str | None = None) -> None:
        self.page: Page = browser.new_page()
        self.faults: list[str] = []
        self.requests: list[str] = []
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.goto(address)
        self.rows = self.page.locator("#moments .moment")
        if encoder:
            self.page.select_option("#encoder", encoder)

    def upload(self, path: Path) -> None:
        self.page.set_input_files("#file", path)

    def ask(self, text: str) -> None:
        self.page.fill("#query", text)
        self.page.press("#query", "Enter")

    def search(self, text: str) -> None:
        self.ask(text)
        self.wait_for_answer(text.split("|")[0].strip())

    def wait_for_answer(self, query: str) -> None:
        expect(self.page.locator("#queries [aria-pressed=true] .name")).to_have_text(query)

    def times(self, row: int = 0, within: str = "#moments") -> list[float]:
        text = self.page.locator(f"{within} .time").nth(row).inner_text()
        return [_seconds(part) for part in text.split("\N{EN DASH}")]

    def played(self) -> tuple[float, float, float]:
        """Once playing has ended: its seconds, its pitch in hertz, and where the playhead is."""
        self.page.wait_for_function("() => played.length && play.dataset.state === 'stopped'")
        parts = self.page.evaluate("played.splice(0)")
        assert all(part["held"] < 20 for part in parts)
        seconds = sum(part["seconds"] for part in parts)
        hertz = sum(part["rises"] for part in parts) / seconds
        return seconds, hertz, _seconds(self.page.inner_text("#clock"))

    def drawn(self) -> None:
        self.page.evaluate(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )

    def view(self) -> list[float]:
        self.drawn()
        return self.page.evaluate("plot.layout.xaxis.range")

    def bars(self) -> list[list[float]]:
        """For each query, where the figure's consensus bars start."""
        self.drawn()
        return self.page.evaluate("plot.data.filter(t => t.type === 'bar').map(t => t.base)")

    def point(self, selector: str, time: float) -> tuple[float, float]:
        """Where a time lies on the screen, in the row that a selector names."""
        start, end = self.view()
        stage, row = (self.page.locator(one).first.bounding_box() for one in ("#stage", selector))
        assert stage and row
        x = stage["x"] + stage["width"] * (time - start) / (end - start)
        return x, row["y"] + row["height"] / 2

    def export(self, title: str, folder: Path, menu: str = "#export") -> Path:
        self.page.click(f"{menu} summary")
        with self.page.expect_download() as download:
            self.page.locator(f"{menu} button", has_text=re.compile(f"^{title}")).click()
        download.value.save_as(path := folder / download.value.suggested_filename)
        return path


def _seconds(clock: str) -> float:
    return sum(float(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))
