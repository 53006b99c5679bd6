"""Redraw playground.png from a running service: `python docs/images/playground.py [URL]`."""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def main(url: str = "http://127.0.0.1:8000") -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1400, "height": 848})
        page.goto(url)
        page.get_by_role("button", name="Try the example").click()
        expect(page.get_by_role("button", name="CSV")).to_be_enabled(timeout=120_000)
        expect(page.locator("#work")).to_be_hidden()
        page.get_by_role("button", name="Dismiss").click()
        page.evaluate("scrollTo(0, 0)")
        page.mouse.move(0, 0)
        shot = page.screenshot(animations="disabled")
    Image.open(io.BytesIO(shot)).save(Path(__file__).with_suffix(".png"), optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
