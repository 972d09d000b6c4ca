"""Load a local server with visitors, and time the page's drawing in Chromium. Linux only.

Every upload is given the features of yard.ogg, repeated, so that no time goes to the encoder.
"""

import os
import shutil
import statistics
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from gradio_client import Client, handle_file
from playwright.sync_api import Page, expect, sync_playwright

from amr_core import Retriever
from amr_core.core.recording import Recording, joined
from amr_core.core.spans import Array
from amr_core.encoders.base import Encoder
from amr_core.runtime.files import ASSETS
from amr_core.ui.server import serving

VISITORS = 20
UPLOADS = 200
BARKS = 12, 44  # seconds into yard.ogg
_RATE = 1000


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

    def search(query: str) -> None:
        page.fill("#query", query)
        page.press("#query", "Enter")
        expect(page.locator("#queries [aria-pressed=true] .name")).to_have_text(
            query, timeout=600_000
        )

    def busy_seconds() -> float:
        page.evaluate("new Promise(f => requestAnimationFrame(() => requestAnimationFrame(f)))")
        metrics = meter.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    def milliseconds(action: Callable[[], object]) -> float:
        before = busy_seconds()
        action()
        return 1000 * (busy_seconds() - before)

    page.set_input_files("#file", upload)
    search("a rooster crows")
    meter = page.context.new_cdp_session(page)
    meter.send("Performance.enable", {"timeDomain": "threadTicks"})
    answer = milliseconds(lambda: search("a dog barks"))
    fit = statistics.median(milliseconds(lambda: page.click("#zoom-all")) for _ in range(5))
    return f"{page.inner_text('#found')}: a new answer {answer:.0f} ms, a redraw {fit:.0f} ms"


def main() -> None:
    with TemporaryDirectory() as folder:
        os.environ["AMR_CACHE_DIR"] = folder
        with serving([yard_retriever()], "127.0.0.1", None, None) as address:
            load(address, Path(folder))
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                for hours in (1, 3):
                    (page := browser.new_page()).goto(address, timeout=600_000)
                    print(f"{hours} h,", drawing(page, write_upload(Path(folder), 0, 60 * hours)))
                    page.close()


if __name__ == "__main__":
    main()
