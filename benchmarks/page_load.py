"""Time the page's start and its drawing in Chromium, and load it with visitors. Linux only.

After the start, every upload is given the features of yard.ogg, repeated, so that no time goes to
the encoder.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from gradio_client import Client, handle_file
from playwright.sync_api import Browser, Page, expect, sync_playwright

from amr_core import Retriever
from amr_core.core.recording import Recording, joined
from amr_core.core.spans import Array
from amr_core.encoders.base import Encoder
from amr_core.runtime.files import ASSETS
from amr_core.ui.blocks import build_page
from amr_core.ui.server import serving

VISITORS = 20
UPLOADS = 200
BARKS = 12, 44  # seconds into yard.ogg
_RATE = 1000
_TIMEOUT = 600_000  # milliseconds


def yard_retriever() -> Retriever:
    retriever = Retriever("builtin")
    minute = retriever.encode(ASSETS / "yard.ogg").excerpt(0, 60)

    def repeat(blocks: Iterable[Array], encoder: Encoder, progress: object) -> Recording:
        return joined([minute] * round(sum(map(len, blocks)) / encoder.framing.sample_rate / 60))

    retriever.cache.encode = repeat
    return retriever


def write_upload(folder: Path, number: int, minutes: int) -> Path:
    path = folder / f"{number}-{minutes}.flac"
    soundfile.write(path, np.full(60 * minutes * _RATE, number, np.int16), _RATE)
    return path


def resident_megabytes() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def search(page: Page, query: str) -> None:
    page.fill("#query", query)
    page.press("#query", "Enter")
    expect(page.locator("#queries [aria-pressed=true]:has(.tally) .name")).to_have_text(query)


def start(browser: Browser) -> None:
    """From `amr serve` to the first moment of a minute that is not in the cache."""
    command = [sys.executable, "-m", "amr_core", "serve", "--encoder", "builtin"]
    last = time.perf_counter(), 0.0

    def report(step: str) -> None:
        nonlocal last
        ticks = Path(f"/proc/{server.pid}/stat").read_text().split()[13:15]
        now = time.perf_counter(), sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        print(f"{step}: {now[0] - last[0]:.1f} s; the server's processor {now[1] - last[1]:.1f} s")
        last = now

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(line.split()[-1] for line in server.stdout or () if "http" in line)
            page = open_page(browser, address)
            report("From the command to a usable page")
            page.set_input_files("#file", ASSETS / "yard.ogg")
            search(page, "a dog barks")
            report("From a dropped minute to its first moment")
            page.close()
        finally:
            server.terminate()


def open_page(browser: Browser, address: str) -> Page:
    page = browser.new_page()
    page.set_default_timeout(_TIMEOUT)
    page.goto(address)
    page.wait_for_selector(".example")
    return page


def load(address: str, folder: Path) -> None:
    """Rounds of simultaneous visitors, each with a file that the server has not seen."""
    clients = [Client(address, verbose=False, analytics_enabled=False) for _ in range(VISITORS)]

    def is_right(number: int) -> bool:
        path = write_upload(folder, number, 1)
        answer = clients[number % VISITORS].predict(
            handle_file(path), "a dog barks", api_name="/search"
        )
        best = answer["moments"][0]
        return best["file"] == path.name and any(abs(best["start"] - bark) < 1 for bark in BARKS)

    right = 0
    print("uploads  right  resident MB (server and visitors)")
    with ThreadPoolExecutor(VISITORS) as pool:
        for done in range(VISITORS, UPLOADS + 1, VISITORS):
            right += sum(pool.map(is_right, range(done - VISITORS, done)))
            print(f"{done:7}  {right:5}  {resident_megabytes():.0f}", flush=True)
    for client in clients:
        client.close()


def drawing(page: Page, upload: Path) -> str:
    """By the processor time of the page's main thread, which other work does not inflate."""

    def busy_seconds() -> float:
        expect(page.locator("#workspace")).to_have_attribute("aria-busy", "false")
        page.evaluate("new Promise(f => requestAnimationFrame(() => requestAnimationFrame(f)))")
        metrics = meter.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    def milliseconds(action: Callable[[], object]) -> float:
        before = busy_seconds()
        action()
        return 1000 * (busy_seconds() - before)

    page.set_input_files("#file", upload)
    search(page, "a rooster crows")
    page.wait_for_selector("#plot .main-svg")
    meter = page.context.new_cdp_session(page)
    meter.send("Performance.enable", {"timeDomain": "threadTicks"})
    answer = milliseconds(lambda: search(page, "a dog barks"))
    page.keyboard.press("Escape")
    fit = statistics.median(milliseconds(partial(page.keyboard.press, key)) for key in "+0+0+0")
    return f"{page.inner_text('#found')}: a new answer {answer:.0f} ms, a redraw {fit:.0f} ms"


def main() -> None:
    expect.set_options(timeout=_TIMEOUT)
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.environ |= {"AMR_CACHE_DIR": f"{folder}/cache", "GRADIO_TEMP_DIR": f"{folder}/uploads"}
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        start(browser)
        with serving(build_page([yard_retriever()])) as address:
            load(address, Path(folder))
            for hours in (1, 3):
                page = open_page(browser, address)
                print(f"{hours} h,", drawing(page, write_upload(Path(folder), 0, 60 * hours)))
                page.close()


if __name__ == "__main__":
    main()
