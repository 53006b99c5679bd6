"""Labels and images as people have them: data sets, arrays, pandas columns and boxes."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from samovar_client import Boxed, ImageError, InputError


@pytest.fixture
def pixels(picture):
    return lambda colour: np.asarray(Image.open(io.BytesIO(picture(colour))))


def labels(result):
    return [prediction.label for prediction in result.predictions]


def test_a_data_set_is_read_and_its_notes_are_warnings(client, picture, write, tmp_path):
    for name in ("train/red/a.png", "train/blue/b.png", "test/green/c.png"):
        write(f"data/{name}", picture(name.split("/")[1]))
    (tmp_path / "data/train/pink").mkdir()
    write("pile/scan.dcm", b"")
    write("pile/a.png", picture("red"))

    result = client.classify(tmp_path / "data", tmp_path / "pile")

    assert (result.labels, labels(result)) == (["blue", "red"], ["red"])
    notes = [(w.code, w.message.replace(f"{tmp_path}/", "")) for w in result.warnings]
    assert notes[-3:] == [
        ("data_set", "pile: passed over 1 file: 1 .dcm"),
        ("data_set", "read the train split of data, and left out test"),
        ("empty_class", "the class 'pink' has no images, so it is left out"),
    ]


def test_zips_and_tables_hold_examples_and_queries(client, picture, write, tmp_path):
    with zipfile.ZipFile(tmp_path / "parts.zip", "w") as archive:
        for colour in ("red", "blue"):
            archive.write(write(f"{colour}.png", picture(colour)), f"{colour}/a.png")
    table = write("parts.csv", b"file;label\r\nred.png;red\r\nblue.png;blue\r\n")
    broken, errors = write("broken.zip", b"PK"), []

    from_zip = client.classify(tmp_path / "parts.zip", [broken, table], on_error=errors.append)

    assert labels(from_zip) == labels(client.classify(table, tmp_path / "parts.zip"))[::-1]
    assert from_zip.predictions[0].nearest.file == f"{tmp_path}/parts.zip/red/a.png"
    assert [(error.file, error.code) for error in errors] == [(str(broken), "malformed_zip")]


def test_an_array_is_answered_as_its_file_is(client, support, picture, pixels):
    rgb = pixels("purple")
    opaque = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
    flipped_back = rgb[..., ::-1].copy()[..., ::-1]  # as from OpenCV, and not contiguous
    arrays = [rgb, rgb / 255, np.float16(rgb / 255), rgb.astype(int), opaque, flipped_back]

    [expected] = client.classify(support, picture("purple")).predictions

    for prediction in client.classify(support, arrays).predictions:
        assert prediction.probabilities == pytest.approx(expected.probabilities, abs=1e-6)
    grey = rgb[..., 0]
    greys = client.classify(support, [Image.fromarray(grey), grey, grey[..., None]]).predictions
    assert np.ptp([prediction.confidence for prediction in greys]) < 1e-6


def test_one_array_is_one_image_and_a_stack_is_many(client, pixels):
    red, blue = pixels("red"), pixels("blue")
    support = {"red": red, "blue": np.stack([blue, blue[::-1]])}
    assert labels(client.classify(support, red)) == ["red"]
    assert labels(client.classify(support, np.stack([blue, red]))) == ["blue", "red"]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((3, 8, 8), np.uint8), r"not \(3, 8, 8\); move the channels last"),
        (np.zeros((0, 8, 3), np.uint8), r"not \(0, 8, 3\)"),
        (np.full((8, 8, 3), -1.5), "floats from 0 to 1, not float64 from -1.5"),
        (np.full((8, 8, 3), 4000, np.uint16), "not uint16 from 4000"),
        (np.full((8, 8, 3), np.nan), "from nan"),
        (np.array([["a.png", "b.png"]]), "holds numbers"),
    ],
)
def test_an_array_that_would_be_a_guess_is_refused(client, support, array, message):
    with pytest.raises(ImageError, match=f"^/queries/0/image: .*{message}"):
        client.classify(support, array)


@pytest.mark.parametrize("gap", [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, "", " "], ids=repr)
def test_the_row_with_no_label_is_named(client, picture, write, gap):
    files = [write(f"{n}.png", picture("red", n)) for n in range(3)]
    frame = pd.DataFrame({"label": pd.Series(["red", "nan", gap], dtype=object), "file": files})

    with pytest.raises(InputError, match=r"2\.png: row 2, counting from 0, has no label") as caught:
        client.classify(frame.itertuples(index=False), files[0])

    assert (caught.value.code, caught.value.index) == ("missing_label", 2)
    whole = zip(frame.label[:2], frame.file[:2], strict=True)
    assert client.classify(whole, frame.file.to_numpy()).labels == ["nan", "red"]


def test_boxes_on_examples_and_queries(either_client, pixels):
    pair, left, right = np.hstack([pixels("red"), pixels("blue")]), (0, 0, 0.5, 1), (0.5, 0, 1, 1)
    support = {"red": Boxed(pair, left), "blue": Boxed(pair, np.float32(right))}
    result = either_client.classify(support, [Boxed(pair, right), Boxed(pair, left), pixels("red")])
    assert labels(result) == ["blue", "red", "red"]
    assert [prediction.box for prediction in result.predictions] == [right, left, None]


@pytest.mark.parametrize(
    "box", [(10, 10, 20, 20), (0.5, 0, 0.5, 1), (0, 0, 1), (0, 0, 1, np.nan), 1]
)
def test_a_bad_box_names_its_file(client, support, picture, write, box):
    with pytest.raises(InputError, match=r"a\.png: a box is left, top, right and bottom") as caught:
        client.classify(support, Boxed(write("a.png", picture("red")), box))
    assert caught.value.pointer == "/queries/0/box"


def test_a_frame_lines_up_with_the_queries(client, support, picture):
    result = client.classify(support, [picture("red"), b"", picture("blue")], on_error=print)

    frame = result.to_frame()

    assert frame.label.to_dict() == {0: "red", 2: "blue"}
    assert list(frame["p:red"]) == [p.probabilities["red"] for p in result.predictions]
    assert list(frame.epistemic) == [p.uncertainty.epistemic for p in result.predictions]
    assert list(client.classify(support, []).to_frame().columns) == list(frame.columns)
