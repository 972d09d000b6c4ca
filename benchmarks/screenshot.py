"""Take the README's picture of the page. It needs chromium, and looks best with the font Inter."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import expect, sync_playwright

from amr_core import Retriever
from amr_core.runtime.files import ASSETS
from amr_core.ui.blocks import build_page
from amr_core.ui.server import serving
from amr_core.ui.sources import EXAMPLES


def main() -> None:
    yard = EXAMPLES[0]
    labels = [(*window, each["query"]) for each in yard["queries"] for window in each["windows"]]
    expect.set_options(timeout=600_000)
    with (
        serving(build_page([Retriever("builtin")])) as address,
        sync_playwright() as playwright,
        TemporaryDirectory() as folder,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(
            viewport={"width": 1280, "height": 800}, device_scale_factor=1.5, color_scheme="dark"
        )
        page.set_default_timeout(600_000)
        page.goto(address)
        page.get_by_text(yard["title"]).click()
        page.check("#spectrogram")
        page.locator("#suggestions button", has_text="a man speaks").click()
        page.click("#chip-0")
        path = Path(folder, "yard.txt")
        path.write_text("".join(f"{start}\t{end}\t{text}\n" for start, end, text in labels))
        page.set_input_files("#file", path)
        page.wait_for_selector(".iou")
        page.click("#accept")
        expect(page.locator("#play")).to_have_attribute("data-state", "stopped")
        expect(page.locator("#workspace")).to_have_attribute("aria-busy", "false")
        page.wait_for_selector("#plot .main-svg")
        page.mouse.move(0, 0)
        page.locator("#app").screenshot(path=ASSETS / "screenshot.png")


if __name__ == "__main__":
    main()
