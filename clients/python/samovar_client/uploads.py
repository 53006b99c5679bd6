"""Images as they are sent. Each remembers where it came from, to be named in answers and errors."""

import base64
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from samovar_client.errors import ImageError, InputError
from samovar_client.inputs import Boxed, Image, file_name, is_array, is_picture
from samovar_client.results import Box
from samovar_datasets import DatasetError, Item

_WORTH_SHRINKING = 2**19  # bytes


@dataclass(frozen=True, repr=False)  # a repr would show the image
class Upload:
    part: str  # "support" or "queries"
    index: int  # in the caller's list, with its folders opened
    file: str | None
    base64: str
    box: Box | None = None
    label: str | None = None
    name: str | None = None  # the file's name, for the service to keep

    @property
    def pointer(self) -> str:
        return f"/{self.part}/{self.index}"

    @property
    def size(self) -> int:
        """The most bytes that it takes in a body; JSON may spell a character with 12."""
        text = len(self.label or "") + len(self.name or "")
        return len(self.base64) + 12 * text + (160 if self.box else 48)

    def to_json(self) -> dict[str, object]:
        fields = {"image": self.base64, "box": self.box, "label": self.label, "file": self.name}
        return {name: value for name, value in fields.items() if value is not None}


@dataclass(frozen=True)
class Reader:
    side: int | None  # the model's input, which large images are shrunk towards; None for never
    min_side: int  # an image that would shrink below this goes as it is
    max_pixels: int

    def support(self, examples: Iterable[tuple[str, Image]]) -> Iterator[Upload]:
        for index, (label, image) in enumerate(examples):
            yield replace(self.read(image, "support", index), label=label)

    def read(self, image: Image, part: str, index: int) -> Upload:
        file, pointer = file_name(image), f"/{part}/{index}"
        box = image.box if isinstance(image, Boxed | Item) else None
        box = None if box is None else _checked_box(box, f"{pointer}/box", file)
        try:
            # The service crops before it reduces, so a box needs every pixel.
            data = self._bytes(
                image.image if isinstance(image, Boxed) else image, None if box else self.side
            )
        except TypeError as error:
            raise TypeError(f"{pointer}: {error}") from None
        except (ImageError, DatasetError) as error:
            raise ImageError(str(error), error.code, f"{pointer}/image", file) from error
        except (OSError, ValueError) as error:
            message = f"cannot read the file: {getattr(error, 'strerror', None) or error}"
            raise ImageError(message, "unreadable_file", f"{pointer}/image", file) from error
        return Upload(part, index, file, base64.b64encode(data).decode(), box)

    def _bytes(self, image: Any, side: int | None) -> bytes:
        if is_array(image) or is_picture(image):
            if not find_spec("PIL"):
                raise ImageError("an array needs Pillow: pip install pillow", "needs_pillow")
            from samovar_client import pixels

            picture = pixels.from_array(image) if is_array(image) else image
            return pixels.encode(picture, side, self.min_side)
        data = _read(image)
        if side and len(data) > _WORTH_SHRINKING and find_spec("PIL"):
            from samovar_client import pixels

            return pixels.shrink(data, side, self.min_side, self.max_pixels)
        return data


def _checked_box(box: Iterable[float], pointer: str, file: str | None) -> Box:
    with suppress(TypeError, ValueError):
        left, top, right, bottom = map(float, box)
        if 0 <= left < right <= 1 and 0 <= top < bottom <= 1:
            return left, top, right, bottom
    message = (
        "a box is left, top, right and bottom, as shares of the image from 0 to 1, with "
        f"left < right and top < bottom; got {box!r}"
    )
    raise InputError(message, "invalid_box", pointer, file)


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


def _read(image: Any) -> bytes:
    if isinstance(image, str | os.PathLike):
        return Path(image).read_bytes()
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if hasattr(image, "read") and not isinstance(image, io.TextIOBase):
        with suppress(AttributeError, OSError):  # a stream cannot rewind
            image.seek(0)  # one that was just written, or sent before, stands at its end
        return bytes(image.read())
    kinds = "a path, bytes, a binary file, a PIL image or a NumPy array"
    raise TypeError(f"an image is {kinds}, not {type(image).__name__}")
