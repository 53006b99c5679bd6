"""The manual's nginx configuration, with a real browser in front and the real service behind."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

MANUAL = Path(__file__).parents[2] / "docs/guides/production.md"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]


@pytest.fixture(scope="module")
def url(serve, program, free_port, wait_until, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    [location] = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    with serve(root_path="samovar/") as service:
        (folder / "nginx.conf").write_text(
            f"""daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
            http {{
                access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                server {{
                    listen 127.0.0.1:{port};
                    {location.replace("http://127.0.0.1:8000", service)}
                }}
            }}"""
        )
        command = [program("nginx"), "-e", "stderr", "-p", folder, "-c", "nginx.conf"]
        url = f"http://127.0.0.1:{port}/samovar"

        def answers():
            assert nginx.poll() is None
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/health").status_code == 200

        with subprocess.Popen(command) as nginx:
            try:
                wait_until(answers)
                yield url
            finally:
                nginx.terminate()


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)


@pytest.fixture
def page(browser, url):
    """A page on which every request must stay under the prefix, and succeed."""
    replies = []
    with browser.new_page() as page:
        page.on("response", lambda reply: replies.append((reply.url, reply.status)))
        yield page
    sent = [(address, status) for address, status in replies if address.startswith("http")]
    assert [reply for reply in sent if not reply[0].startswith(url) or reply[1] >= 400] == []


def test_the_api_and_its_redirects_keep_the_prefix(url, episode):
    assert httpx.post(f"{url}/episodes/predict", json=episode).json()["labels"] == ["blue", "red"]
    assert httpx.get(f"{url}/classifiers/").headers["location"] == f"{url}/classifiers"


def test_the_playground(page, url):
    page.goto(url)  # with no slash at the end
    with page.expect_response(f"{url}/episodes/predict") as answer:
        page.get_by_role("button", name="Try the example").first.click()
    assert answer.value.json()["predictions"]


def test_the_reference_sends_its_examples_and_ones_own_files(page, url, picture):
    def try_out(operation):
        section = page.locator(f"[id$='-{operation}']")
        section.locator(".opblock-summary-control").click()
        section.get_by_role("button", name="Try it out").click()
        return section

    def execute(section, route):
        with page.expect_response(url + route) as reply:
            section.get_by_role("button", name="Execute").click()
        return reply.value.json()

    page.goto(f"{url}/docs")
    assert execute(try_out("put_classifier"), "/classifiers/colours")["n_examples"] == 2

    section = try_out("predict_episode")
    section.get_by_label("Request content type").select_option("multipart/form-data")
    for field, colours in {"support": ["red", "blue"], "query": ["blue"]}.items():
        row = section.locator(f"tr[data-property-name='{field}']")
        for colour in colours:
            row.get_by_role("button", name="Add").click()
            file = {"name": f"{colour}.png", "mimeType": "image/png", "buffer": picture(colour)}
            row.locator("input[type=file]").last.set_input_files(file)
    row = section.locator("tr[data-property-name='labels']")
    for label in ("warm, bright", "cold"):
        row.get_by_role("button", name="Add").click()
        row.get_by_role("textbox").last.fill(label)
        # The page takes in what was typed after a pause, so wait by its clock rather than ours.
        page.evaluate("new Promise(resolve => setTimeout(resolve, 500))")
    reply = execute(section, "/episodes/predict")
    assert reply["labels"] == ["cold", "warm, bright"]
    assert [(p["id"], p["label"]) for p in reply["predictions"]] == [("blue.png", "cold")]
