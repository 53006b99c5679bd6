import base64
import json

import pytest

URL = "/episodes/predict"


def test_the_reply_is_the_contracts(http, episode):
    reply = http.post(URL, json=episode).json()
    assert reply.keys() == {"model", "labels", "n_samples", "seed", "warnings", "predictions"}
    assert (reply["labels"], reply["n_samples"], reply["seed"]) == (["blue", "red"], 256, 0)
    [prediction] = reply["predictions"]
    assert " ".join(prediction) == (
        "id label confidence probabilities std uncertainty candidates novelty unknown nearest"
    )
    assert (prediction["id"], prediction["label"]) == ("q", "red")
    assert prediction["nearest"].keys() == {"index", "label", "similarity"}


def test_options_reach_the_model(http, episode, tiny_predictor):
    options = {"n_samples": 7, "seed": 3, "coverage": 0.999999, "novelty_threshold": 0.0}
    episode["queries"] = [episode["queries"][0]["image"]]
    expected = tiny_predictor.classify(
        [(e["label"], base64.b64decode(e["image"])) for e in episode["support"]],
        map(base64.b64decode, episode["queries"]),
        **options,
    )
    assert http.post(URL, json=episode | options).json() == expected.model_dump(exclude_none=True)


def test_one_class_is_answered_with_a_warning(http, episode, support):
    reply = http.post(URL, json=episode | {"support": support("red")}).json()
    assert reply["predictions"][0]["probabilities"] == {"red": 1}
    assert [warning["code"] for warning in reply["warnings"]] == ["single_class"]


def test_no_queries_get_no_predictions(http, episode):
    assert http.post(URL, json=episode | {"queries": []}).json()["predictions"] == []


@pytest.mark.parametrize(
    "encode",
    [
        lambda data: base64.encodebytes(data).decode(),
        lambda data: base64.encodebytes(data).decode().replace("\n", "\r\n"),
        lambda data: base64.b64encode(data).decode().rstrip("="),
        lambda data: base64.urlsafe_b64encode(data).decode(),
        lambda data: "data:image/png;base64," + base64.b64encode(data).decode(),
    ],
)
@pytest.mark.parametrize("trailer", [b"", b"\xff", b"\xfb\xff"])
def test_dialects_of_base64(http, episode, picture, encode, trailer):
    expected = http.post(URL, json=episode).json()
    episode["queries"][0]["image"] = encode(picture("red", 9) + trailer)
    assert http.post(URL, json=episode).json() == expected


def test_labels_are_text(http, image):
    labels = [7, 2.5, "猫 🐈", 'a "b" \\', "[[[[" * 9, "tench, Tinca\ntinca"]
    support = [{"label": label, "image": image("red", n)} for n, label in enumerate(labels)]
    reply = http.post(URL, json={"support": support, "queries": []})
    assert reply.json()["labels"] == sorted(map(str, labels))


@pytest.mark.parametrize("content_type", ["application/json", "application/x-www-form-urlencoded"])
def test_json_as_windows_saves_it_and_curl_sends_it(http, episode, content_type):
    body = json.dumps(episode, indent=2).replace("\n", "\r\n").replace("/", "\\/")
    reply = http.post(URL, content=body.encode("utf-8-sig"), headers={"Content-Type": content_type})
    assert reply.json() == http.post(URL, json=episode).json()


def test_multipart_answers_as_json_does(http, picture, image):
    files = [
        ("support:chat: é", ("a.png", picture("red"))),
        ("support:猫", ("a.png", picture("blue"))),
        ("query", ("é.png", picture("red", 9))),
    ]
    twin = {
        "support": [
            {"label": "chat: é", "image": image("red")},
            {"label": "猫", "image": image("blue")},
        ],
        "queries": [{"id": "é.png", "image": image("red", 9)}],
        "n_samples": 9,
    }
    reply = http.post(URL, files=files, data={"n_samples": "9"})
    assert reply.raise_for_status().json() == http.post(URL, json=twin).json()


@pytest.mark.parametrize(
    ("change", "code", "pointer", "words"),
    [
        ({"support": []}, "invalid_field", "/support", "at least 1"),
        ({"support": [{"image": ""}]}, "missing_field", "/support/0/label", "required"),
        ({"support": [{"label": " ", "image": ""}]}, "invalid_field", "/support/0/label", "blank"),
        ({"support": [{"lable": "a"}]}, "unknown_field", "/support/0/lable", "label, image"),
        ({"support": {"cat": []}}, "invalid_field", "/support", "array"),
        ({"n_sample": 3}, "unknown_field", "/n_sample", "n_samples"),
        ({"n_samples": 0}, "invalid_field", "/n_samples", "1"),
        ({"queries": ["https://example.org/a"]}, "invalid_field", "/queries/0/image", "URLs"),
        ({"queries": ["photos/cat.jpg"]}, "invalid_field", "/queries/0/image", "paths"),
        ({"queries": [{"image": [1]}]}, "invalid_field", "/queries/0/image", "base64"),
        ({"queries": ["QUJD" * 9999]}, "unsupported_format", "/queries/0/image", "/queries/0"),
        ({"a/" * 9999: 1}, "unknown_field", "/" + "a~1" * 20 + "…", "expected"),
    ],
)
def test_a_mistake_is_named(http, episode, refusal, change, code, pointer, words):
    problem = refusal(http.post(URL, json=episode | change), 422, code)
    assert problem["pointer"] == pointer
    assert words in problem["detail"]
    assert "QUJD" not in problem["detail"]


def test_a_damaged_support_image_is_named(http, episode, refusal):
    episode["support"][2]["image"] = episode["support"][2]["image"][:100]
    problem = refusal(http.post(URL, json=episode), 422, "damaged_image")
    assert problem["pointer"] == "/support/2/image"


def test_bodies_that_are_no_episode(http, picture, refusal):
    for body in (picture("red"), b"", b"support=a"):
        problem = refusal(http.post(URL, content=body), 415, "unsupported_media_type")
        assert "JSON" in problem["detail"]
    for body in (b'{"support": [', b'{"a": "\\', b'{"a": "\xff"}', "{}".encode("utf-16-le")):
        refusal(http.post(URL, content=body), 400, "malformed_body")
    assert "support" in refusal(http.post(URL, json=[]), 422, "invalid_field")["detail"]


def test_forms_that_are_no_episode(http, picture, refusal):
    good = [("support:a", ("a.png", picture("red"))), ("query", ("b.png", picture("red")))]
    for part in [("query", (None, "b.png")), ("support", good[0][1]), ("file", good[0][1])]:
        problem = refusal(http.post(URL, files=[*good, part]), 422, "invalid_field")
        assert "-F query=@" in problem["detail"]
    whole = http.build_request("POST", URL, files=[*good, good[1]])
    for body, content_type in [
        (whole.read()[:-60], whole.headers["content-type"]),
        (whole.read(), "multipart/form-data"),
        (b"junk", whole.headers["content-type"]),
    ]:
        reply = http.post(URL, content=body, headers={"Content-Type": content_type})
        refusal(reply, 400, "malformed_body")


def test_unknown_routes_and_methods_are_problems(http, refusal):
    refusal(http.get("/predict"), 404, "not_found")
    reply = http.get(URL)
    refusal(reply, 405, "method_not_allowed")
    assert reply.headers["allow"] == "POST"
