"""The main path in Firefox, which Playwright cannot drive unless it is a build of its own."""

import os
import shutil

import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette


@pytest.fixture
def firefox(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("this test needs firefox on PATH")
    browser = Marionette(bin=program, headless=True, port=0, gecko_log=str(tmp_path / "gecko.log"))
    browser.start_session()
    browser.timeout.implicit = 60
    browser.set_window_rect(width=1400, height=1000)
    yield browser
    browser.quit(in_app=False, clean=True)


def test_answer_teach_undo_reload_save_and_label(firefox, server_url, api):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def expect_texts(selector, expected):
        read = "return [...document.querySelectorAll(arguments[0])].map((n) => n.textContent)"
        Wait(firefox, timeout=60).until(
            lambda _: firefox.execute_script(read, [selector]) == expected,
            message=f"{selector} should read {expected}",
        )

    def teach_first_query_as_cup():
        find('.query[aria-busy="false"] .choice[title*="cup"]').click()
        expect_texts(".class .count", ["6 images", "5 images", "5 images"])

    firefox.navigate(server_url)
    find("body:not([inert]) #example").click()
    teach_first_query_as_cup()
    find("#undo").send_keys(Keys.CONTROL, "z")
    expect_texts(".class .count", ["5 images"] * 3)
    teach_first_query_as_cup()
    find("#csv:enabled")

    firefox.refresh()
    expect_texts(".class .count", ["6 images", "5 images", "5 images"])
    find("#save:enabled").click()
    find("#save-dialog input").send_keys("firefox", Keys.ENTER)
    expect_texts("#classifier-name", ["firefox · saved"])
    assert api.get("/classifiers/firefox").json()["labels"] == {"cup": 6, "samovar": 5, "teapot": 5}

    find("#view [value=pile]").click()
    find('#labeller[aria-busy="false"]').send_keys("3")
    expect_texts(".class .count", ["6 images", "5 images", "6 images"])
