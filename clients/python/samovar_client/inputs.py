"""From the many shapes that callers' images come in, to uploads that remember their origin."""

import base64
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from samovar_datasets import DatasetError, Item

from samovar_client import folders
from samovar_client.errors import ImageError, InputError
from samovar_client.results import SupportWarning

if TYPE_CHECKING:
    import PIL.Image

FilePath: TypeAlias = str | os.PathLike[str]
Image: TypeAlias = "FilePath | bytes | IO[bytes] | PIL.Image.Image | Item | Upload"
Images: TypeAlias = "Image | Iterable[Image]"  # where a path may also be a folder of images
Label: TypeAlias = str | int
Support: TypeAlias = "FilePath | Mapping[Any, Images] | Iterable[tuple[Label, Images]]"

_WORTH_SHRINKING = 2**19  # bytes


@dataclass(frozen=True)
class Upload:
    part: str  # "support" or "queries"
    index: int  # in the caller's list, with its folders opened
    file: str | None
    base64: str
    label: str | None = None

    @property
    def pointer(self) -> str:
        return f"/{self.part}/{self.index}"

    @property
    def size(self) -> int:
        """The most bytes that it takes in a body; JSON may spell a character with 12."""
        return len(self.base64) + 12 * len(self.label or "") + 32

    def to_json(self) -> dict[str, str]:
        return {"image": self.base64} | ({} if self.label is None else {"label": self.label})


@dataclass(frozen=True, repr=False)
class Prepared:
    """A support set that has been read and shrunk."""

    examples: list[Upload]
    warnings: list[SupportWarning]


@dataclass(frozen=True)
class Reader:
    side: int | None  # the model's input, which large images are shrunk towards; None for never
    min_side: int  # an image that would shrink below this goes as it is
    max_pixels: int

    def support(self, classes: Iterable[tuple[str, list[Image]]]) -> Iterator[Upload]:
        examples = [(label, image) for label, images in classes for image in images]
        if not examples:
            raise InputError("there are no labelled images", "no_classes")
        for index, (label, image) in enumerate(examples):
            yield replace(self.read(image, "support", index), label=label)

    def read(self, image: Image, part: str, index: int) -> Upload:
        if isinstance(image, Upload):
            return image
        file = _file_name(image)
        try:
            return Upload(part, index, file, base64.b64encode(self._bytes(image)).decode())
        except DatasetError as error:
            raise ImageError(str(error), error.code, f"/{part}/{index}/image", file) from error
        except (OSError, ValueError) as error:
            message = f"cannot read the file: {getattr(error, 'strerror', None) or error}"
            raise ImageError(message, "unreadable_file", f"/{part}/{index}/image", file) from error

    def _bytes(self, image: Any) -> bytes:
        if _is_picture(image):
            from samovar_client import pixels

            return pixels.encode(image, self.side, self.min_side)
        data = _read(image)
        if self.side and len(data) > _WORTH_SHRINKING and find_spec("PIL"):
            from samovar_client import pixels

            return pixels.shrink(data, self.side, self.min_side, self.max_pixels)
        return data


def labelled(support: Support) -> list[tuple[str, list[Image]]]:
    """A support set in any of its forms, as pairs of a label and its images, perhaps none."""
    if isinstance(support, str | os.PathLike):
        support = folders.class_folders(Path(support))
    classes = []
    for pair in support.items() if isinstance(support, Mapping) else support:
        match pair:
            case (label, images) if label is not None:
                classes.append((str(label), list(each_image(images))))
            case _:
                raise InputError("each item of `support` must be (label, image)", "missing_label")
    return classes


def each_image(images: Images) -> Iterator[Image]:
    """One image or many, lazily, with each folder replaced by the images in it."""
    single = isinstance(images, str | bytes | bytearray | memoryview) or hasattr(images, "read")
    items: Any = images if isinstance(images, Iterable) and not single else [images]
    for item in items:
        # Unlike Path.is_dir, this takes "" for no folder, and never raises.
        if isinstance(item, str | os.PathLike) and os.path.isdir(item):  # noqa: PTH112
            yield from folders.find_images(Path(item))
        else:
            yield item


def batches(uploads: Iterable[Upload], count: int, size: int) -> Iterator[list[Upload]]:
    """Split by count and by bytes. An upload that is over `size` by itself goes alone."""
    batch: list[Upload] = []
    used = 0
    for upload in uploads:
        if batch and (len(batch) >= count or used + upload.size > size):
            yield batch
            batch, used = [], 0
        batch.append(upload)
        used += upload.size
    yield batch


def _is_picture(image: object) -> bool:
    return hasattr(image, "getexif")  # as isinstance would, but without importing Pillow


def _file_name(image: object) -> str | None:
    name = image.file if isinstance(image, Item) else image
    if not isinstance(name, str | os.PathLike):
        name = getattr(image, "filename" if _is_picture(image) else "name", None)
    return folders.as_text(name) or None if isinstance(name, str | os.PathLike) else None


def _read(image: Any) -> bytes:
    if isinstance(image, str | os.PathLike):
        return Path(image).read_bytes()
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if hasattr(image, "read") and not isinstance(image, io.TextIOBase):
        with suppress(AttributeError, OSError):  # a stream cannot rewind
            image.seek(0)  # one that was just written, or sent before, stands at its end
        return bytes(image.read())
    raise TypeError(
        f"an image is a path, bytes, a binary file or a PIL image, not {type(image).__name__}"
    )
