"""The many shapes that callers' images and labels come in."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import samovar_datasets
from samovar_client.errors import InputError
from samovar_datasets import Dataset, DatasetError, Item, as_text

if TYPE_CHECKING:
    import numpy.typing
    import PIL.Image

FilePath: TypeAlias = str | os.PathLike[str]
Image: TypeAlias = (
    "FilePath | bytes | IO[bytes] | PIL.Image.Image | numpy.typing.NDArray[Any] | Boxed | Item"
)
Images: TypeAlias = "Image | Iterable[Image]"  # a path may be a folder, zip or table of images
Label: TypeAlias = str | int
Support: TypeAlias = "FilePath | Mapping[Any, Images] | Iterable[tuple[Label, Images]]"
Classes: TypeAlias = Mapping[Any, str | None] | Iterable[Label]  # labels, with any descriptions

log = logging.getLogger("samovar_client")


@dataclass(frozen=True)
class Boxed:
    """A part of an image. `box` is left, top, right and bottom, as shares of the upright image."""

    image: Image
    box: Sequence[float] | None


@dataclass
class Labelled:
    examples: list[tuple[str, Image]]
    empty: list[str]  # the classes that have no images
    notes: list[str]  # what was chosen or passed over
    dataset: Dataset | None = None


def labelled(support: "Support | None") -> Labelled:
    """A support set in any of its forms."""
    if isinstance(support, str | os.PathLike):
        return _dataset(support)
    examples: list[tuple[str, Image]] = []
    labels, notes = set(), list[str]()
    pairs = () if support is None else support.items() if isinstance(support, Mapping) else support
    for row, pair in enumerate(pairs):
        match pair:
            case (label, images) if is_missing(label):
                pointer, file = f"/support/{len(examples)}/label", file_name(images)
                message = f"row {row}, counting from 0, has no label ({label!r})"
                raise InputError(message, "missing_label", pointer, file)
            case (label, images):
                labels.add(str(label))
                examples += [(str(label), image) for image in each_image(images, notes.append)]
            case _:
                message = (
                    "each item of `support` must be (label, image), as from zip(labels, images)"
                )
                raise InputError(message, "missing_label")
    return Labelled(examples, sorted(labels - {label for label, _ in examples}), notes)


def described(classes: Classes) -> dict[str, str | None]:
    """Each class's description, if it has one."""
    if isinstance(classes, str):
        raise InputError("expected a list of labels, or a mapping", "invalid_input", "/classes")
    texts = classes if isinstance(classes, Mapping) else dict.fromkeys(classes)
    return {as_label(k): None if is_missing(text) else text for k, text in texts.items()}


def as_label(label: object) -> str:
    if is_missing(label):
        raise InputError(f"{label!r} is no label", "missing_label")
    return str(label)


def is_missing(value: object) -> bool:
    """Blank text, or one of the ways in which Python, NumPy and pandas mark a gap."""
    if isinstance(value, str):
        return not value.strip()
    return str(value) in ("None", "nan", "<NA>", "NaT")


def empty_class(label: str) -> str:
    return f"the class {label!r} has no images, so it is left out"


def each_image(images: Images, note: Callable[[str], object]) -> Iterator[Image]:
    """One image or many, lazily, with each folder, zip or table replaced by the images in it."""
    single = isinstance(images, str | bytes | bytearray | memoryview) or hasattr(images, "read")
    if is_array(images):
        single = images.ndim in (2, 3)  # type: ignore[union-attr]
    items: Any = images if isinstance(images, Iterable) and not single else [images]
    for item in items:
        # Unlike Path.exists, this takes "" for no folder, and never raises.
        if isinstance(item, str | os.PathLike) and os.path.exists(item):  # noqa: PTH110
            yield from _inside(item, note)
        else:
            yield item


def is_array(image: object) -> bool:
    return hasattr(image, "__array_interface__") and not is_picture(image)


def is_picture(image: object) -> bool:
    return hasattr(image, "getexif")  # as isinstance would, but without importing Pillow


def file_name(image: object) -> str | None:
    if isinstance(image, Boxed):
        return file_name(image.image)
    name = image.file if isinstance(image, Item) else image
    if not isinstance(name, str | os.PathLike):
        name = getattr(image, "filename" if is_picture(image) else "name", None)
    return as_text(name) or None if isinstance(name, str | os.PathLike) else None


def _dataset(path: FilePath) -> Labelled:
    try:
        dataset = samovar_datasets.read(path)
    except DatasetError as error:
        raise InputError(str(error), error.code) from error
    empty = [label for label, items in dataset.classes.items() if not items]
    notes = [note for note in dataset.notes if note not in map(empty_class, empty)]
    return Labelled([(str(item.label), item) for item in dataset.items], empty, notes, dataset)


def _inside(path: FilePath, note: Callable[[str], object]) -> Iterator[Image]:
    found = samovar_datasets.Queries([path])
    try:
        # A lone file keeps its path as the caller spelt it.
        yield from (path if item.path == Path(path) else item for item in found)
    except DatasetError as error:
        yield samovar_datasets.unreadable(path, error)
    for text in found.notes:
        note(f"{as_text(path)}: {text}")
