"""Every way that an image comes in, and files that are large, unusual or broken."""

import base64
import io
import shutil

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from playwright.sync_api import expect

PASTE = """bytes => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([new Uint8Array(bytes)], "image.png"));
    const options = { clipboardData, bubbles: true };
    document.activeElement.dispatchEvent(new ClipboardEvent("paste", options));
}"""


def drop(ui, target, *paths):
    """Drag from the desktop, so that the page gets real folder entries."""
    box = target.bounding_box()
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    where = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2, "data": data}
    devtools = ui.page.context.new_cdp_session(ui.page)
    for step in ["dragEnter", "dragOver", "drop"]:
        devtools.send("Input.dispatchDragEvent", {"type": step, **where})


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def sent_for(ui, path):
    """The bytes that go to the service for this query."""
    with ui.page.expect_request(lambda r: r.method == "POST" and r.post_data_json["queries"]) as r:
        ui.pick(ui.button("Choose images"), path)
    ui.results()
    return base64.b64decode(r.value.post_data_json["queries"][0].partition(",")[2])


@pytest.fixture
def folder(tmp_path, picture):
    files = {f"red/{n}.png": picture("red", n) for n in range(105)}  # read in two helpings
    files |= {"ble\u0301u/deep/a.PNG": picture("blue"), "loose.png": picture("green")}
    files |= dict.fromkeys(["red/._0.png", "red/notes.txt", "__MACOSX/red/0.png"], b"clutter")
    for name, data in files.items():
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "set" / name).write_bytes(data)
    (tmp_path / "set/green").mkdir()
    return tmp_path / "set"


@pytest.mark.parametrize("way", ["drop", "pick"])
def test_a_folder_of_class_folders(ui, folder, picture, way):
    if way == "drop":
        drop(ui, ui.classes.first, folder)
    else:
        ui.pick(ui.button("Folder of classes"), folder)
    expect(ui.classes.locator(".count")).to_have_text(["1 image", "105 images"])
    expect(ui.group("bléu")).to_be_visible()
    for words in ["1 image outside the class folders (set/loose.png)", "(set/red/notes.txt)"]:
        expect(ui.notice).to_contain_text(words)
    expect(ui.notice).to_contain_text("2 hidden or system items (set/__MACOSX and set/red/._0.png)")
    if way == "drop":  # a picker does not tell of empty folders
        expect(ui.notice).to_contain_text("1 empty folder (set/green)")
    ui.ask({"q.png": picture("blue", 9)})
    assert ui.results()["q.png"]["label"] == "bléu"


def test_a_folder_given_twice_counts_once_and_may_then_move(ui, tmp_path, picture):
    for colour in ["red", "blue"]:
        (tmp_path / "set" / colour).mkdir(parents=True)
        (tmp_path / "set" / colour / "0.png").write_bytes(picture(colour))
    drop(ui, ui.classes.first, tmp_path / "set")
    ui.expect_classes({"blue": 1, "red": 1})
    (tmp_path / "set/red").rename(tmp_path / "set/Red")
    drop(ui, ui.classes.first, tmp_path / "set")
    expect(ui.notice).to_have_text("Added no images. Left out 2 images that were there already.")

    shutil.rmtree(tmp_path / "set")
    ui.ask({"q.png": picture("red", 9)})
    assert ui.results()["q.png"]["label"] == "red"
    ui.expect_classes({"blue": 1, "red": 1})


def test_drops_and_pastes_land_where_they_are_aimed(ui, folder, picture):
    drop(ui, ui.classes.first, folder / "red/0.png", folder / "red/1.png")
    expect(ui.classes.first.locator(".example")).to_have_count(2)
    ui.page.evaluate(PASTE, list(picture("blue", 1)))
    ui.classes.last.get_by_label("Class name").focus()
    ui.page.evaluate(PASTE, list(picture("blue", 2)))
    drop(ui, ui.page.locator(".inbox"), folder / "red/2.png")

    expect(ui.queries).to_have_count(2)
    labels = {name: row["label"] for name, row in ui.results().items()}
    assert labels == {"2.png": "Class 1", "image.png": "Class 2"}


def test_the_camera_by_keyboard_and_it_is_switched_off_afterwards(ui):
    for opener, shots in [(ui.button("Take pictures").first, 2), (ui.button("Camera"), 1)]:
        opener.press("Enter")
        for shot in range(1, shots + 1):
            expect(ui.button("Take a picture")).to_be_enabled()
            expect(ui.button("Take a picture")).to_be_focused()
            ui.page.keyboard.press("Space")
            expect(ui.page.locator("#shots")).to_have_text(f"{shot} taken")
        ui.page.keyboard.press("Escape")
        expect(ui.page.locator("video")).to_have_js_property("srcObject.active", False)
    expect(ui.classes.first.locator(".example").first).to_be_visible()  # twin shots count once
    assert float(ui.results()["camera-3.jpg"]["similarity"]) > 0.9


def test_without_a_live_camera_the_phones_own_is_asked_for(ui):
    ui.page.evaluate("delete Navigator.prototype.mediaDevices")  # as over plain HTTP
    with ui.page.expect_file_chooser() as chooser:
        ui.button("Camera").click()
    assert chooser.value.element.get_attribute("capture") == "environment"


def test_bad_files_are_marked_and_the_rest_are_answered(ui, picture):
    ui.teach(red="red", blue="blue")
    ui.pick(ui.group("red").get_by_label("Add examples"), {"essay.jpg": b"not an image"})
    photo = encoded(Image.effect_noise((1600, 1200), 40), "JPEG")
    ui.ask({"a.png": picture("red", 9), "cut.jpg": photo[: len(photo) // 2], "empty.png": b""})

    rows = ui.results()
    assert rows["a.png"]["label"] == "red"
    for name in ["cut.jpg", "empty.png"]:
        assert rows[name]["error"] and not rows[name]["label"]
        expect(ui.query(name).locator(".reason")).to_have_text(rows[name]["error"])
    expect(ui.group("red").locator(".note.error")).to_contain_text("essay.jpg: ")
    ui.expect_classes({"red": 3, "blue": 3})
    ui.button("Remove essay.jpg").click()
    expect(ui.group("red").locator(".note.error")).to_have_count(0)


def test_a_large_photo_is_sent_small_and_upright(ui, tmp_path):
    photo = Image.new("RGB", (2400, 1200), "blue")
    photo.paste("red", (0, 0, 1200, 1200))
    exif = Image.Exif()
    exif[0x0112] = 6  # turn clockwise, so that the left half is on top
    photo.save(tmp_path / "photo.jpg", exif=exif)
    ui.teach(red="red", blue="blue")

    sent = Image.open(io.BytesIO(sent_for(ui, tmp_path / "photo.jpg")))
    assert (sent.format, sent.size) == ("JPEG", (448, 896))
    assert sent.getpixel((400, 100)) == pytest.approx((255, 0, 0), abs=5)


def test_what_the_browser_cannot_read_faithfully_is_sent_as_it_is(ui, tmp_path):
    red = Image.new("RGB", (1200, 1000), "red")
    red.save(tmp_path / "scan.tiff", compression="tiff_lzw")
    pillow_heif.from_pillow(red.resize((64, 64))).save(tmp_path / "phone.heic")
    Image.fromarray(np.indices((1200, 1000), np.uint16)[0]).save(tmp_path / "deep.png")
    ui.teach(red="red", blue="blue")

    for name in ["scan.tiff", "phone.heic", "deep.png"]:
        assert sent_for(ui, tmp_path / name) == (tmp_path / name).read_bytes()
    assert ui.results()["phone.heic"]["label"] == "red"
    expect(ui.query("phone.heic").locator("figure .picture")).to_have_text("heic")


def test_the_services_limits_are_kept_or_named(serve, visit, picture):
    with serve(max_images=9, max_body_bytes=50_000) as url:
        ui = visit(url)
        ui.teach(red="red", blue="blue")
        heavy = encoded(Image.effect_noise((300, 300), 80), "PNG")
        ui.ask({"heavy.png": heavy} | {f"{n}.png": picture("red", n + 9) for n in range(8)})
        rows = ui.results()
        assert "max_body_bytes" in rows.pop("heavy.png")["error"]
        assert [row["label"] for row in rows.values()] == ["red"] * 8

        ui.pick(ui.button("Choose images"), {"tenth.png": picture("red")})
        expect(ui.notice).to_contain_text("the limit is 9 (max_images)")
