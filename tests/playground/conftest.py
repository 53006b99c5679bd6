"""Real Chromium against the real service. Every page is watched for errors and CSP violations."""

import csv
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"),
]
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) =>
    console.error(`CSP: ${event.violatedDirective} ${event.blockedURI}`))"""


@pytest.fixture(scope="module")  # while Playwright runs, no other test could start an event loop
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("the playground's tests need chromium on PATH")
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def visit(browser, picture):
    """`visit(url, **context_options)` opens the playground in a fresh profile."""
    contexts, faults = [], []

    def watch(message):
        # Chromium also logs every refusal by the service, which several tests provoke.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def visit(url, **options):
        contexts.append(browser.new_context(permissions=["clipboard-read"], **options))
        page = contexts[-1].new_page()
        page.add_init_script(REPORT_VIOLATIONS)
        page.on("console", watch)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)
        return Playground(page, picture)

    yield visit
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def ui(visit, server_url):
    return visit(server_url)


class Playground:
    """What a user does on the page. Files are given as {name: bytes}."""

    def __init__(self, page, picture):
        self.page = page
        self.classes = page.locator(".class")
        self.queries = page.locator(".query")
        self._picture = picture

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def group(self, label):
        return self.page.get_by_role("region", name=label, exact=True)

    def query(self, name):
        return self.page.get_by_role("article", name=name, exact=True)

    def pick(self, button, files):
        with self.page.expect_file_chooser() as chooser:
            button.click()
        if isinstance(files, dict):
            files = [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()]
        chooser.value.set_files(files)

    def teach(self, **colours):
        """Fill a class for each label=colour, in order, with three pictures."""
        for index, (label, colour) in enumerate(colours.items()):
            if index >= self.classes.count():
                self.button("Add a class").click()
            card = self.classes.nth(index)
            card.get_by_label("Class name").fill(label)
            files = {f"{colour}{seed}.png": self._picture(colour, seed) for seed in range(3)}
            self.pick(card.get_by_label("Add examples"), files)
            expect(card.locator(".example")).to_have_count(3)

    def ask(self, files):
        before = self.queries.count()
        self.pick(self.button("Choose images"), files)
        expect(self.queries).to_have_count(min(before + len(files), 100))

    def save(self, name):
        self.page.get_by_label("Name", exact=True).fill(name)
        self.page.keyboard.press("Enter")
        expect(self.page.locator("#classifier-name")).to_have_text(f"{name} · saved")

    def results(self):
        """The rows of the CSV, by id. Its button waits until every answer is current."""
        with self.page.expect_download() as download:
            self.button("CSV").click()
        with download.value.path().open(encoding="utf-8-sig", newline="") as file:
            return {row["id"]: row for row in csv.DictReader(file)}
