"""Saved classifiers: saving differences beside other writers, reopening, and history."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect


def example(label, image, **fields):
    return {"label": label, "image": base64.b64encode(image).decode(), **fields}


def heavy_photo(colour, seed):
    """Too large for the service to keep whole, and fine enough for a reduced copy to differ."""
    noise = np.random.default_rng(seed).normal(0, 120, (400, 400, 3))
    file = io.BytesIO()
    Image.fromarray((noise + colour).clip(0, 255).astype(np.uint8)).save(file, "PNG")
    return file.getvalue()


@pytest.fixture
def name(request):
    return request.node.name


@pytest.fixture
def saved(api, name, picture):
    """The path of a classifier with two red and two blue examples."""
    support = [
        example(colour, picture(colour, n), file=f"{colour}{n}.png")
        for colour in ["red", "blue"]
        for n in range(2)
    ]
    api.put(f"/classifiers/{name}", json={"support": support}).raise_for_status()
    return f"/classifiers/{name}"


def test_save_reopen_and_delete(ui, api, picture):
    ui.teach(**{"日本": "green", "a/b": "red", "__proto__": "blue"})
    ui.button("Add a class").click()
    ui.page.keyboard.type("empty\n")
    ui.ask({"q.png": picture("purple")})
    before = ui.results()
    ui.save("50% of #1?")

    ui.button("New").click()
    ui.open("50% of #1?")
    ui.expect_classes({"日本": 3, "a/b": 3, "__proto__": 3, "empty": 0})
    ui.ask({"q.png": picture("purple")})
    assert ui.results() == before  # with the name of the nearest example's file
    assert not ui.questions

    ui.button("Open").click()
    ui.button("Delete 50% of #1?").click()
    expect(ui.standing).to_have_text("Not saved")
    assert api.get("/classifiers/50%25 of %231%3F").status_code == 404


def test_an_opened_classifier_answers_and_saves_as_its_original_photos_do(ui, api, picture):
    colours = {"red": (200, 0, 60), "blue": (60, 0, 200)}
    support = [example(c, heavy_photo(rgb, n)) for c, rgb in colours.items() for n in range(2)]
    api.put("/classifiers/heavy", json={"support": support, "seed": 3, "thresholds": {"red": 0.2}})
    before = api.get("/classifiers/heavy").json()

    def served(name, label):
        reply = api.post(f"/classifiers/{name}/predict", files={"query": picture("purple")})
        return pytest.approx(reply.json()["predictions"][0]["probabilities"][label], abs=2e-6)

    ui.open("heavy")
    ui.ask({"q.png": picture("purple")})
    assert float(ui.results()["q.png"]["p:red"]) == served("heavy", "red")
    ui.save("heavy")
    assert api.get("/classifiers/heavy").json() == before

    ui.rename(ui.group("red"), "rose")
    ui.pick(ui.group("blue").get_by_label("Add examples"), {"new.png": picture("blue")})
    ui.expect_classes({"rose": 2, "blue": 3})
    unsaved = float(ui.results()["q.png"]["p:rose"])
    ui.save("heavy copy")
    assert unsaved == served("heavy copy", "rose")
    assert api.get("/classifiers/heavy copy").json()["options"] == {
        "seed": 3,
        "thresholds": {"rose": 0.2},
    }
    assert api.get("/classifiers/heavy").json() == before


def test_two_tabs_and_a_program_keep_each_others_changes(
    ui, visit, server_url, api, name, saved, picture
):
    ids = {e["file"]: e["id"] for e in api.get(saved).json()["examples"]}
    other = visit(server_url, beside=ui)
    ui.open(name)
    other.open(name)

    other.button("Add a class").click()
    other.page.keyboard.type("green\n")
    other.pick(other.group("green").get_by_label("Add examples"), {"g.png": picture("green")})
    other.expect_classes({"red": 2, "blue": 2, "green": 1})
    other.save(name)
    api.post(f"{saved}/examples", files={"support:red": ("api.png", picture("red", 7))})
    api.delete(f"{saved}/examples/{ids['blue0.png']}")

    ui.rename(ui.group("red"), "rose")
    ui.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(ui.standing).to_have_text(f"{name} · edited, and changed elsewhere")
    ui.save(name)
    expect(ui.notice).to_contain_text("changes that were made elsewhere")
    ui.expect_classes({"rose": 3, "blue": 1, "green": 1})
    contents = api.get(saved).json()
    assert contents["labels"] == {"rose": 3, "blue": 1, "green": 1}
    assert {e["id"] for e in contents["examples"]} > set(ids.values()) - {ids["blue0.png"]}

    ui.button("Undo").click()  # takes back the user's edit, and not the others'
    ui.expect_classes({"red": 3, "blue": 1, "green": 1})


def test_a_class_that_is_removed_here_keeps_what_another_has_added(ui, api, name, saved, picture):
    ui.open(name)
    api.post(f"{saved}/examples", files={"support:red": picture("red", 7)})
    api.post(f"{saved}/examples", files={"support:blue": picture("blue", 7)})
    ui.pick(ui.group("blue").get_by_label("Add examples"), {"same.png": picture("blue", 7)})
    ui.expect_classes({"red": 2, "blue": 3})
    ui.group("red").get_by_label("Remove class").click()
    ui.save(name)
    ui.expect_classes({"red": 1, "blue": 3})
    assert api.get(saved).json()["labels"] == {"red": 1, "blue": 3}


@pytest.mark.parametrize("noticed_by", ["focus", "query"])
def test_a_classifier_deleted_elsewhere_is_unsaved_work(ui, api, name, saved, picture, noticed_by):
    ui.open(name)
    api.delete(saved)
    if noticed_by == "focus":
        ui.page.evaluate("dispatchEvent(new Event('focus'))")
    else:
        ui.ask({"q.png": picture("red", 9)})
        assert ui.results()["q.png"]["label"] == "red"
    expect(ui.standing).to_have_text("Not saved")
    ui.save(name)
    assert api.get(saved).json()["labels"] == {"red": 2, "blue": 2}


def test_cancel_stops_a_slow_save_and_close_a_slow_open(ui, api, name, saved):
    ui.teach(green="green")
    with ui.holding("**/classifiers/*", "PUT"):
        ui.button("Save").click()
        with ui.page.expect_request(lambda request: request.method == "PUT"):
            ui.page.keyboard.type("cancelled\n")
        with ui.page.expect_event("requestfailed"):
            ui.button("Cancel").click()
        expect(ui.notice).to_have_text("Cancelled, and nothing was saved.")
    with ui.holding("**/image", "GET"):
        ui.button("Open").click()
        with ui.page.expect_request("**/image"):
            ui.page.locator("#saved .open", has_text=name).click()
        with ui.page.expect_event("requestfailed"):
            ui.button("Close").click()

    expect(ui.page.locator("#work")).to_be_hidden()
    expect(ui.standing).to_have_text("Not saved")
    ui.expect_classes({"green": 3, "Class 2": 0})
    assert api.get("/classifiers/cancelled").status_code == 404


def test_a_cancel_that_comes_too_late_is_owned_up_to(ui):
    def keep_the_reply_back(route):
        if route.request.method != "PUT":
            return route.continue_()
        route.fetch()
        return ui.button("Cancel").click()

    ui.teach(green="green")
    ui.page.route("**/classifiers/late", keep_the_reply_back)
    ui.button("Save").click()
    ui.page.keyboard.type("late\n")
    expect(ui.notice).to_have_text("“late” had already been written.")


def test_another_classifier_is_not_replaced_without_consent(ui, api, name, saved):
    ui.teach(green="green")
    ui.agrees = False
    ui.button("Save").click()
    with ui.page.expect_event("dialog"):
        ui.page.get_by_label("Name", exact=True).fill(name)
        ui.page.keyboard.press("Enter")
    ui.button("Cancel").click()
    assert ui.questions == [f"There is already a classifier named “{name}”. Replace it?"]
    assert api.get(saved).json()["revision"] == 1

    ui.agrees = True
    ui.save(name)
    assert api.get(saved).json()["labels"] == {"green": 3}


def test_the_history_lists_revisions_and_restores_one(ui, api, name, saved):
    first = api.get(saved).json()["examples"]
    ui.open(name)
    ui.group("red").get_by_label("Remove class").click()
    ui.reload()  # the page still knows what it has changed
    expect(ui.standing).to_have_text(f"{name} · edited")
    ui.save(name)

    ui.button("History").click()
    expect(ui.page.get_by_role("dialog").get_by_role("listitem")).to_contain_text(
        ["Revision 2 removed 2", "Revision 1 added 4"]
    )
    ui.button("Restore revision 1").click()
    ui.expect_classes({"red": 2, "blue": 2})
    contents = api.get(saved).json()
    assert (contents["revision"], contents["examples"]) == (3, first)
