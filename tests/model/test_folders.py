import os
import unicodedata

import pytest

from samovar_model.errors import InputError
from samovar_model.folders import class_folders, find_images


def create(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [root / name for name in names]


def test_clutter_is_skipped_and_images_are_found_at_any_depth(tmp_path):
    cats = create(tmp_path, "cat/2024/May/a b.JPG", "cat/b.HEIC", "cat/c.jpg/d.tiff", "cat/e.pgm")
    create(tmp_path, ".DS_Store", "README.md", "cat/._b.jpg", "cat/Thumbs.db", "cat/notes.txt")
    create(tmp_path, "__MACOSX/cat/b.jpg", "cat/@eaDir/b.jpg", ".ipynb_checkpoints/a.png")
    os.mkfifo(tmp_path / "cat/pipe.jpg")
    (tmp_path / "dog").mkdir()

    assert list(find_images(tmp_path)) == cats
    assert class_folders(tmp_path) == {"cat": cats, "dog": []}


def test_the_root_itself_may_be_hidden(tmp_path):
    images = create(tmp_path, ".data/cat/a.png")
    assert class_folders(tmp_path / ".data") == {"cat": images}


def test_accents_are_one_label_however_they_are_spelt(tmp_path):
    create(tmp_path, "crème/a.png", unicodedata.normalize("NFD", "crème/b.png"))
    classes = class_folders(tmp_path)
    assert list(classes) == ["cr\xe8me"]
    assert sorted(path.name for path in classes["cr\xe8me"]) == ["a.png", "b.png"]


def test_a_name_that_is_not_utf_8_becomes_valid_text(tmp_path):
    create(tmp_path, os.fsdecode(b"caf\xe9/a.png"))
    assert list(class_folders(tmp_path)) == ["caf\\xe9"]


def test_links_are_followed_but_never_back_up(tmp_path):
    root = tmp_path / "data"
    cat, dog, _ = create(tmp_path, "data/cat/a.png", "data/dog/b.png", "elsewhere/c.png")
    (root / "cat/again").symlink_to(root / "cat")
    (root / "cat/root").symlink_to(root)
    (root / "cat/above").symlink_to(tmp_path)
    (root / "cat/self").symlink_to(root / "cat/self")
    (root / "fox").symlink_to(tmp_path / "elsewhere")

    assert class_folders(root) == {"cat": [cat], "dog": [dog], "fox": [root / "fox/c.png"]}


def test_a_broken_link_is_left_for_the_reader_to_report(tmp_path):
    (tmp_path / "a.jpg").symlink_to(tmp_path / "gone.jpg")
    assert list(find_images(tmp_path)) == [tmp_path / "a.jpg"]


def test_a_folder_without_classes_says_what_was_expected(tmp_path):
    create(tmp_path, "a.jpg", "empty/notes.txt")
    with pytest.raises(InputError, match=r"LABEL.IMAGE\.jpg"):
        class_folders(tmp_path)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="nowhere: No such file"):
        class_folders(tmp_path / "nowhere")
