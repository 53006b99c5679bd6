"""One suite, run on SQLite and on PostgreSQL."""

import base64
import io
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from samovar_model.folders import class_folders


@pytest.fixture(scope="module")
def database(new_database):
    return new_database()


@pytest.fixture(scope="module")
def http(connect, database):
    with connect(database=database) as client:
        yield client


@pytest.fixture
def url(http, support):
    """A classifier of two reds and two blues."""
    url = f"/classifiers/{uuid.uuid4().hex}"
    http.put(url, json={"support": support("red", "blue")}).raise_for_status()
    return url


def ids(http, url):
    return [example["id"] for example in http.get(url).json()["examples"]]


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def photo(colour):
    """Large enough to be stored downsized."""
    noise = np.random.default_rng(0).normal(0, 20, (900, 1200, 3))
    file = io.BytesIO()
    Image.fromarray((noise + colour).clip(0, 255).astype(np.uint8)).save(file, "JPEG")
    return base64.b64encode(file.getvalue()).decode()


def test_it_answers_as_an_episode_does(http, support, image):
    examples = [*support("red", "blue"), {"label": "green", "image": photo((0, 160, 0))}]
    examples.append({"label": "red", "image": image("blue")})  # draws a warning
    saved = http.put("/classifiers/même nom", json={"support": examples}).json()["examples"]
    ask = {"queries": [image("red", 9), {"id": "g", "image": image("green")}], "seed": 4}

    expected = http.post("/episodes/predict", json={"support": examples, **ask}).json()
    for prediction in expected["predictions"]:
        prediction["nearest"]["id"] = saved[prediction["nearest"].pop("index")]["id"]
    for warning in expected["warnings"]:
        indices = [int(pointer.split("/")[2]) for pointer in warning["pointers"]]
        warning["pointers"] = [f"/examples/{saved[index]['id']}" for index in indices]
    assert http.post("/classifiers/même nom/predict", json=ask).json() == expected | {"revision": 1}


def test_repeating_a_write_changes_nothing(http, url, support):
    before = http.get(url).json()
    for method, route in [("POST", f"{url}/examples"), ("PUT", url)]:
        reply = http.request(method, route, json={"support": support("red", "blue") * 2})
        assert reply.json()["examples"] == before["examples"] * 2
        assert http.get(url).json() == before


def test_put_replaces_and_never_reuses_an_id(http, url, support):
    old = ids(http, url)
    http.put(url, json={"support": support("red", "green")})
    assert http.get(url).json()["labels"] == {"green": 2, "red": 2}
    assert set(ids(http, url)) & set(old) == set(old[:2])


def test_adding_creates_a_classifier_and_takes_a_form(http, picture):
    reply = http.post("/classifiers/new/examples", files={"support:red": picture("red")}).json()
    assert (reply["name"], reply["n_classes"], reply["n_examples"]) == ("new", 1, 1)


def test_every_change_is_seen_at_once_by_another_process(
    http, url, connect, database, support, image, refusal
):
    with connect(database=database) as other:

        def ask():
            return other.post(f"{url}/predict", json={"queries": [image("green", 9)]})

        assert ask().json()["labels"] == ["blue", "red"]
        added = http.post(f"{url}/examples", json={"support": support("green", shots=1)})
        example = f"{url}/examples/{added.json()['examples'][0]['id']}"
        assert ask().json()["predictions"][0]["label"] == "green"
        assert http.patch(example, json={"label": "vert"}).json()["label"] == "vert"
        assert ask().json()["predictions"][0]["label"] == "vert"
        assert http.delete(example).status_code == 204
        assert ask().json()["labels"] == ["blue", "red"]
        assert http.delete(url).status_code == 204
        refusal(ask(), 404, "classifier_not_found")
        http.put(url, json={"support": support("white", "black")})
        assert ask().json()["labels"] == ["black", "white"]


def test_relabelling_onto_a_twin_merges_them(http, url, image):
    wrong = http.post(f"{url}/examples", json={"support": [{"label": "x", "image": image("red")}]})
    http.patch(f"{url}/examples/{wrong.json()['examples'][0]['id']}", json={"label": "red"})
    assert http.get(url).json()["labels"] == {"blue": 2, "red": 2}


def test_a_classifier_can_be_emptied(http, url, image, refusal):
    for example in ids(http, url):
        http.delete(f"{url}/examples/{example}")
    assert http.get(url).json()["n_examples"] == 0
    refusal(http.post(f"{url}/predict", json={"queries": [image("red")]}), 409, "empty_classifier")


def test_a_refused_write_leaves_no_trace(connect, database, support, refusal):
    with connect(database=database, max_images=5, max_classes=2) as http:
        url = "/classifiers/bounded"
        http.put(url, json={"support": support("red", "blue")})
        before = http.get(url).json()
        for examples, code in [
            ([*support("red", start=5), {"label": "red", "image": "AAAA"}], "unsupported_format"),
            (support("red", start=5), "too_many_images"),
            (support("green", shots=1), "too_many_classes"),
        ]:
            refusal(http.post(f"{url}/examples", json={"support": examples}), 422, code)
        relabelled = http.patch(f"{url}/examples/{ids(http, url)[0]}", json={"label": "third"})
        refusal(relabelled, 422, "too_many_classes")
        assert http.get(url).json() == before


def test_missing_things_are_404(http, url, support, refusal):
    http.put("/classifiers/other", json={"support": support("red")})
    for example in (ids(http, "/classifiers/other")[0], "x", "9" * 30, "٣", "%00"):
        route = f"{url}/examples/{example}"
        refusal(http.delete(route), 404, "example_not_found")
        refusal(http.patch(route, json={"label": "a"}), 404, "example_not_found")
        refusal(http.get(f"{route}/thumbnail"), 404, "example_not_found")
    for method, route in [("GET", ""), ("DELETE", ""), ("GET", "/archive")]:
        refusal(http.request(method, f"/classifiers/none{route}"), 404, "classifier_not_found")
    for name in ("a%00", ".hidden", "n" * 101):
        refusal(http.get(f"/classifiers/{name}"), 422, "invalid_parameter")


def test_lists_are_paged(http, url, support):
    for name in ("Zebra", "apple", "Éclair"):
        http.put(f"/classifiers/{name}", json={"support": support("red")})
    for route, items in [("/classifiers", "classifiers"), (url, "examples")]:
        pages = [http.get(route, params={"limit": 2}).json()]
        while pages[-1]["next"]:
            pages.append(http.get(route, params={"limit": 2, "after": pages[-1]["next"]}).json())
        assert len(pages) > 1 and all(1 <= len(page[items]) <= 2 for page in pages)
        assert [item for page in pages for item in page[items]] == http.get(route).json()[items]


def test_a_thumbnail_is_a_small_jpeg_of_the_example(http):
    body = {"support": [{"label": "green", "image": photo((0, 160, 0))}]}
    [example] = http.put("/classifiers/photo", json=body).json()["examples"]
    reply = http.get(f"/classifiers/photo/examples/{example['id']}/thumbnail")
    thumbnail = Image.open(io.BytesIO(reply.content))
    assert (thumbnail.format, thumbnail.size) == ("JPEG", (192, 144))
    assert np.mean(thumbnail, axis=(0, 1)) == pytest.approx((0, 160, 0), abs=12)


def test_only_new_images_are_embedded(url, connect, database, support, image):
    with connect(database=database) as fresh:  # with nothing in its cache
        fresh.post(f"{url}/examples", json={"support": support("green", shots=1)})
        fresh.post(f"{url}/predict", json={"queries": [image("green", 9)]}).raise_for_status()
        assert "samovar_cache_misses_total 2.0" in fresh.get("/metrics").text


def test_suggestions(http, url, image):
    colours = ["red", "blue", "purple", "red"]
    queries = [{"id": c, "image": image(c, 20 + n)} for n, c in enumerate(colours)]
    reply = http.post(f"{url}/suggest", json={"queries": queries, "count": 2}).json()
    first, second = reply["suggestions"]
    assert (first["index"], first["id"]) == (2, "purple")
    guess = http.post(f"{url}/predict", json={"queries": queries}).json()["predictions"]
    assert second["label"] == guess[second["index"]]["label"]
    assert second["confidence"] == pytest.approx(guess[second["index"]]["confidence"], abs=1e-3)


def test_too_many_suggestions_are_refused(http, url, image, refusal):
    reply = http.post(f"{url}/suggest", json={"queries": [image("red")], "count": 1001})
    assert refusal(reply, 422, "invalid_field")["pointer"] == "/count"


def test_an_export_holds_class_folders_and_comes_back_the_same(http, image, tmp_path):
    labels = ["cat", "Cat", "../up", ".dot", "a/b", "a_b", "CON", "e\u0301", "猫" * 200, "__MACOSX"]
    labels.append("labels.json")
    examples = [{"label": label, "image": image("red", n)} for n, label in enumerate(labels)]
    http.put("/classifiers/odd", json={"support": examples})
    export = http.get("/classifiers/odd/archive").content

    zipfile.ZipFile(io.BytesIO(export)).extractall(tmp_path)
    folders = class_folders(tmp_path)
    assert len({name.casefold() for name in folders}) == len(labels)
    assert folders["cat"][0].read_bytes() == base64.b64decode(examples[0]["image"])

    imported = http.put("/classifiers/copy/archive", content=export).json()
    assert [example["label"] for example in imported["examples"]] == labels


@pytest.mark.parametrize("top", ["", "parts/", "./", "parts\\"])
def test_zips_as_people_make_them(http, picture, top):
    files = {
        f"{top}red/a.PNG": picture("red"),
        f"{top}red/more/b.png": picture("red", 1),
        f"{top}cafe\u0301/a.png": picture("brown"),
        f"{top}red/.DS_Store": b"",
        f"{top}red/Thumbs.db": b"",
        f"{top}README.txt": b"",
        f"{top}overview.png": picture("white"),
        f"{top}empty/": b"",
        "__MACOSX/red/._a.PNG": b"",
    }
    http.put("/classifiers/zipped/archive", content=zipped(files)).raise_for_status()
    assert http.get("/classifiers/zipped").json()["labels"] == {"café": 1, "red": 2}


def test_a_bad_zip_is_refused_and_replaces_nothing(http, url, picture, refusal):
    before = http.get(url).json()
    good = {"red/a.png": picture("red")}
    for body, status, code, words in [
        (b"text", 400, "malformed_body", "zip"),
        (zipped(good)[:-30], 400, "malformed_body", "zip"),
        (zipped(good | {"labels.json": b"[]"}), 400, "malformed_body", "labels.json"),
        (zipped({"a.png": picture("red")}), 422, "no_classes", "LABEL/IMAGE"),
        (zipped(good | {"blue/b.png": b"text"}), 422, "unsupported_format", "blue/b.png"),
    ]:
        assert words in refusal(http.put(f"{url}/archive", content=body), status, code)["detail"]
    assert http.get(url).json() == before


def test_a_zip_is_held_to_the_limits_unpacked(connect, database, refusal):
    with connect(database=database, max_body_bytes=100_000, max_images=3) as http:
        for files, status, code in [
            ({"a/a.png": bytes(200_000)}, 413, "body_too_large"),
            ({f"a/{n}.png": b"" for n in range(4)}, 422, "too_many_images"),
            ({f"a/{n}.txt": b"" for n in range(200)}, 422, "too_many_images"),
        ]:
            refusal(http.put("/classifiers/a/archive", content=zipped(files)), status, code)


def test_eight_writers_on_two_services_lose_nothing(connect, new_database, support):
    database = new_database()
    with connect(database=database) as one, connect(database=database) as two:

        def write(writer):
            http = (one, two)[writer % 2]
            own = [support("red", start=100 * writer + 2 * step) for step in range(5)]
            bodies = [{"support": examples + support("blue")} for examples in own]
            replies = [http.post("/classifiers/busy/examples", json=body) for body in bodies]
            return {
                e["id"] for reply in replies for e in reply.raise_for_status().json()["examples"]
            }

        with ThreadPoolExecutor(8) as pool:
            acknowledged = set().union(*pool.map(write, range(8)))
        assert one.get("/classifiers/busy").json()["labels"] == {"blue": 2, "red": 80}
        assert set(ids(two, "/classifiers/busy")) == acknowledged
