"""Which folders are splits, which are classes, and which only enclose them."""

import re
from collections import defaultdict

from samovar_datasets import names, tables
from samovar_datasets.folders import Folder
from samovar_datasets.values import DatasetError
from samovar_datasets.walking import count_images, mask_folders

_ILLUSTRATION = re.compile(r"(?i)overview|preview|cover|readme|banner|thumbnail|screenshot|folder")


def image_folders(folder: Folder) -> list[Folder]:
    masks = mask_folders(folder)
    return [each for each in folder.folders_with_images() if each.name not in masks]


def split_folders(folders: list[Folder]) -> dict[str, list[Folder]]:
    """Empty unless they are splits: `train` beside `bus` is a class."""
    families = defaultdict(list)  # seg_train and seg_test are one; toy_train and test_tube are not
    classes = {c.name for f in folders if names.is_only_a_split(f.name) for c in f.folders()}
    for folder in folders:
        if names.split_in(folder.name):
            akin = classes & folder.entries.keys()  # as test_public is to train
            families[frozenset() if akin else names.besides_split(folder.name)].append(folder)
    named = max(families.values(), key=len, default=[])
    splits = defaultdict(list)
    for folder in named:
        splits[str(names.split_in(folder.name))].append(folder)

    only_splits = all(names.is_only_a_split(folder.name) for folder in folders)
    if len(folders) == 1 or len(splits) < 2:
        return splits if only_splits and len(folders) == 1 else {}
    has_labels = any(f.folders_with_images() or any(map(tables.is_table, f.files)) for f in named)
    return splits if only_splits or (has_labels and 2 * len(named) >= len(folders)) else {}


def splits_inside_classes(classes: list[Folder]) -> dict[str, list[tuple[str, Folder]]]:
    """As in cat/train and cat/test, with each class's name."""
    splits = defaultdict(list)
    for folder in classes:
        inner = image_folders(folder)
        if folder.images or not all(names.is_only_a_split(each.name) for each in inner):
            return {}
        for each in inner:
            splits[str(names.split_in(each.name))].append((folder.name, each))
    return splits if len(splits) > 1 else {}


def perhaps_parts(classes: list[Folder]) -> list[str]:
    """The note, if one is due, on such as fold1/{cat,dog} beside fold2/{cat,dog}."""
    if len(classes) < 2 or any(folder.images for folder in classes):
        return []
    shared = set.intersection(*({each.name for each in image_folders(c)} for c in classes))
    if len(shared) < 2 or all(map(names.is_date, shared)):
        return []
    outer, inner = (
        names.listed(map(names.as_text, each))
        for each in ([c.name for c in classes], sorted(shared))
    )
    return [f"read {outer} as the classes; if {inner} inside them are, name {classes[0]} instead"]


def encloses(lone: Folder, inner: list[Folder]) -> bool:
    """Whether the folders inside a lone folder are classes or splits, rather than part of it."""
    if not inner or all(names.is_date(each.name) for each in inner):
        return False
    loose = [name for name in lone.images if not _ILLUSTRATION.search(name)]
    if not loose or len(split_folders(inner)) > 1:
        return True
    if len(inner) == 1 or len(loose) >= max(map(count_images, inner)):
        return False
    raise DatasetError(
        f"{lone} holds both images, such as {names.as_text(loose[0])}, and the folders "
        f"{names.listed(names.as_text(each.name) for each in inner)}, so it could be one class or "
        "several; move the images into a class folder, or the folders' images up",
        "ambiguous_layout",
    )


def refuse_other_labels(folder: Folder, inner: list[Folder], masks: set[str]) -> None:
    """A lone `images` beside masks, or YOLO's or VOC's files, is no class of that name."""
    if len(inner) != 1:
        return
    if names.holds_images(inner[0].name) or (masks and names.is_only_a_split(inner[0].name)):
        beside = [*folder.folders(), *([folder] if folder.parts else [])]
        kinds = {names.suffix(name) for each in beside for name in each.files}
        if masks or kinds & {".txt", ".xml", ".json"}:
            raise DatasetError(
                f"the labels of {inner[0]} seem to be masks, or a file for each image, as YOLO "
                "and Pascal VOC have; expected class folders, a CSV file or COCO's JSON",
                "ambiguous_layout",
            )
