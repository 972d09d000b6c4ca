"""Load a local server with visitors and uploads, and time the page's drawing in Chromium.

The tests' tone encoder stands in for a real one, so the figures are the page's own. Linux only.
"""

import os
import statistics
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from amr_core.ui.server import serving
from tests.page_browser import Tab, chromium
from tests.page_tones import HERTZ, Visitor, tone_retriever, write_tones

VISITORS = 20
UPLOADS = 200
MEMBERS = 20


def resident_megabytes() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def load(address: str, folder: Path) -> None:
    """Rounds of simultaneous visitors. Each brings another recording, and none closes it."""
    visitors = [Visitor(address) for _ in range(VISITORS)]
    together = threading.Barrier(VISITORS)

    def is_answered_rightly(number: int) -> bool:
        visitor, start = visitors[number % VISITORS], 2 + number / 4
        path = write_tones(folder / f"{number}.wav", 60, [("low", start)])
        together.wait()
        token = visitor.upload(path, "recording.wav")
        visitor.job("encode", token)
        return abs(visitor.best(token, "a low tone")["start"] - start) < 0.12

    right = 0
    print("uploads  right  resident MB (server and visitors)")
    with ThreadPoolExecutor(VISITORS) as pool:
        for done in range(VISITORS, UPLOADS + 1, VISITORS):
            right += sum(pool.map(is_answered_rightly, range(done - VISITORS, done)))
            print(f"{done:7}  {right:5}  {resident_megabytes():.0f}", flush=True)


def drawing(tab: Tab, folder: Path, hours: int) -> None:
    """By the processor time of the page's main thread, which other work does not inflate."""
    seconds, pitches = 3600 * hours, list(HERTZ)
    tones = [(pitches[number % 3], at) for number, at in enumerate(range(2, seconds - 5, 7))]
    tab.page.select_option("#encoder", "ensemble")
    tab.upload(write_tones(folder / "long.wav", seconds, tones))
    tab.search("a low tone")
    meter = tab.page.context.new_cdp_session(tab.page)
    meter.send("Performance.enable", {"timeDomain": "threadTicks"})

    def reading(name: str) -> float:
        metrics = meter.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == name)

    def milliseconds(action: Callable[[], object]) -> float:
        tab.drawn()
        before = reading("TaskDuration")
        action()
        tab.drawn()
        return 1000 * (reading("TaskDuration") - before)

    answer = milliseconds(lambda: tab.search("a high tone"))
    fit = statistics.median(milliseconds(lambda: tab.page.click("#zoom-all")) for _ in range(5))
    moments = tab.page.inner_text("#found")
    print(f"{hours} h, {moments}: a new answer {answer:.0f} ms, a redraw of all {fit:.0f} ms")
    tab.page.close()


def main() -> None:
    with TemporaryDirectory() as folder:
        os.environ["AMR_CACHE_DIR"] = folder
        retrievers = [tone_retriever(), tone_retriever("ensemble", MEMBERS)]
        with serving(retrievers, "127.0.0.1", None, None) as address:
            load(address, Path(folder))
            with chromium() as browser:
                for hours in (1, 3):
                    drawing(Tab(browser, address), Path(folder), hours)


if __name__ == "__main__":
    main()
