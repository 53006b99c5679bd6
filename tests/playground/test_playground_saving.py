"""What leaves the page: saved classifiers, code and CSV; and the key that guards the service."""

import json
import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from samovar_client import SamovarClient

MARKUP = '<img src=x onerror="throw 1">'


def test_save_reopen_and_delete(ui, server_url, picture):
    query = {"q.png": picture("purple")}
    ui.teach(**{"a/b": "red", "__proto__": "blue", "日本": "green"})
    ui.ask(query)
    before = ui.results()["q.png"]
    ui.button("Save").click()
    ui.save("50% of #1?")

    ui.page.reload()
    ui.button("Open").click()
    ui.button("50% of #1? 3 classes, 9 images").click()
    expect(ui.page.locator("#classifier-name")).to_have_text("50% of #1? · saved")
    ui.ask(query)
    after = ui.results()["q.png"]
    for column in ["p:a/b", "p:__proto__", "p:日本"]:
        assert float(after[column]) == pytest.approx(float(before[column]), abs=1e-3)

    ui.group("日本").get_by_label("Remove class").click()
    expect(ui.page.locator("#classifier-name")).to_contain_text("edited")
    ui.button("Save").click()
    ui.save("50% of #1?")
    with SamovarClient(server_url) as client:
        assert len(client.classifier("50% of #1?").examples()) == 6
        ui.button("Open").click()
        ui.button("Delete 50% of #1?").click()
        expect(ui.button("Delete 50% of #1?")).to_have_count(0)
        assert "50% of #1?" not in [saved.name for saved in client.classifiers()]


def test_another_classifier_is_not_replaced_without_consent(ui, server_url, picture):
    with SamovarClient(server_url) as client:
        client.classifier("taken").add({"green": picture("green")})
        ui.teach(red="red")
        ui.page.evaluate("window.confirm = (question) => void (document.title = question)")
        ui.button("Save").click()
        ui.page.keyboard.type("taken\n")
        expect(ui.page).to_have_title("There is already a classifier named “taken”. Replace it?")
        expect(ui.page.locator("#save-dialog")).not_to_have_attribute("aria-busy", "true")
        assert [example.label for example in client.classifier("taken").examples()] == ["green"]


def test_markup_and_formulas_stay_text(ui, picture):
    formula = '=HYPERLINK("x","y")'
    ui.teach(**{MARKUP: "red", formula: "blue"})
    ui.ask({f"{MARKUP}.png": picture("red", 9), "@q.png": picture("blue", 9)})
    rows = ui.results()
    assert rows[f"{MARKUP}.png"]["label"] == MARKUP
    assert rows["'@q.png"]["label"] == f"'{formula}"
    assert not any(cell.startswith(("=", "@")) for row in rows.values() for cell in row.values())

    expect(ui.query(f"{MARKUP}.png").locator(".label")).to_have_text([MARKUP, formula])
    ui.button("Save").click()
    ui.save(MARKUP)
    ui.button("Open").click()
    expect(ui.page.locator("#saved")).to_contain_text(MARKUP)
    expect(ui.page.locator('img[src="x"]')).to_have_count(0)


@pytest.mark.parametrize("key", [None, "sesame"])
def test_the_copied_code_runs(serve, visit, picture, tmp_path, key):
    (tmp_path / "photo.jpg").write_bytes(picture("blue", 9))
    environment = os.environ | ({"SAMOVAR_API_KEY": key} if key else {})

    def run(language, *interpreter):
        ui.button(f"Copy {language}").click()
        code = ui.page.evaluate("navigator.clipboard.readText()")
        assert "sesame" not in code
        return subprocess.check_output([*interpreter, "-c", code], cwd=tmp_path, env=environment)

    with serve(api_key=key) as url:
        ui = visit(url)
        if key:
            ui.page.get_by_label("Key", exact=True).fill(key)
            ui.button("Continue").click()
        ui.teach(red="red", blue="blue")
        ui.button("Use in code").click()
        ui.save("""Zoë's "$HOME" `id` \\ [1] {a,b}""")
        assert json.loads(run("curl", "sh"))["predictions"][0]["label"] == "blue"
        assert run("Python", sys.executable).startswith(b"blue 0.")


def test_the_key_is_asked_for_until_it_is_right_and_then_kept(serve, visit):
    with serve(api_key="clé") as url:
        ui = visit(url)
        ui.page.get_by_label("Key", exact=True).press("Escape")
        expect(ui.page.locator("#failure")).to_contain_text("needs a key")
        ui.button("Try again").click()
        ui.page.get_by_label("Key", exact=True).fill("wrong")
        ui.button("Continue").click()
        expect(ui.page.get_by_text("did not accept that key")).to_be_visible()
        ui.page.get_by_label("Key", exact=True).fill("clé")
        ui.button("Continue").click()
        expect(ui.page.locator("#model")).to_contain_text("tiny")

        ui.page.reload()
        ui.button("Try the example").click()
        assert len(ui.results()) == 5
