import os

import pytest
from PIL import Image

import samovar_client
import samovar_model
from samovar_client import folders as ours
from samovar_model import folders as models


@pytest.fixture
def messy(write, tmp_path):
    suffixes = {*Image.registered_extensions(), ".heic", ".heif", ".hif", ".txt", ".jpg.bak", ""}
    names = [
        *(f"every/x{case(suffix)}" for suffix in suffixes for case in (str.lower, str.upper)),
        *(f"{folder}/a.jpg" for folder in {*models._SYSTEM_FOLDERS, *ours._SYSTEM_FOLDERS}),
        *(f"cat/{name}" for name in ("._a.jpg", ".DS_Store", "Thumbs.db", ".jpg", "a b.JPG")),
        *("README.md", "loose.jpg", ".git/a.png", "empty/notes.txt", "cat/deep/er.jpg/a.png"),
        *("caf\u00e9/a.png", "cafe\u0301/b.png", "猫/a.png"),
    ]
    for name in names:
        write(f"root/{name}", b"")
    root = tmp_path / "root"
    (root / "cat/loop").symlink_to(root)
    (root / "cat/broken.jpg").symlink_to("nowhere")
    (root / "linked").symlink_to(write("elsewhere/a.png", b"").parent)
    os.mkfifo(root / "cat/pipe.jpg")
    return root


def test_the_client_reads_folders_as_the_model_does(messy):
    classes = ours.class_folders(messy)
    assert list(classes.items()) == list(models.class_folders(messy).items())
    assert list(ours.find_images(messy)) == list(models.find_images(messy))
    assert list(classes) == ["café", "cat", "empty", "every", "linked", "猫"]


@pytest.mark.parametrize("name", ["missing", "empty", "loose.jpg"])
def test_and_refuses_the_same_ones(messy, name):
    with pytest.raises(samovar_client.InputError, match=name) as from_client:
        ours.class_folders(messy / name)
    with pytest.raises(samovar_model.InputError) as from_model:
        models.class_folders(messy / name)
    assert from_client.value.code == from_model.value.code
