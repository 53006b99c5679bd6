"""Refuse an image that is too large, and keep large ones from being decoded all at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image
from PIL.ImageFile import ImageFile

from samovar_model.errors import LimitError

MAX_PIXELS = 210_000_000  # the largest phone sensors write 16,320 × 12,240

_ONE_IMAGE_BYTES = 820_000_000  # admits 50 megapixels in the hungriest format
_SHARED_BYTES = 400_000_000  # an image that needs more is decoded alone
_NEGLIGIBLE_BYTES = 16_000_000  # up to here, an image never waits
_NARROWEST = 32  # a thinner strip costs as much: readers keep tables by row and by column


class _Budget:
    """A semaphore that counts bytes, and serves in turn so that large requests do not starve."""

    def __init__(self, total: int) -> None:
        self._total = self._free = total
        self._turn = threading.Lock()
        self._released = threading.Condition()

    @contextmanager
    def reserved(self, amount: int) -> Iterator[None]:
        amount = min(amount, self._total)
        with self._turn, self._released:
            self._released.wait_for(lambda: self._free >= amount)
            self._free -= amount
        try:
            yield
        finally:
            with self._released:
                self._free += amount
                self._released.notify()


_budget = _Budget(_SHARED_BYTES)  # one for the process, as its memory is


@contextmanager
def admitted(size: tuple[int, int], bytes_per_pixel: float, max_pixels: int) -> Iterator[None]:
    """Hold the memory that decoding an image will take, waiting for it if need be."""
    width, height = size
    needed = int(max(width, _NARROWEST) * max(height, _NARROWEST) * bytes_per_pixel)
    if width * height > max_pixels or needed > _allowance(max_pixels):
        raise refusal(f"{width:,} × {height:,}", bytes_per_pixel, max_pixels)
    if needed <= _NEGLIGIBLE_BYTES:
        yield
    else:
        with _budget.reserved(needed):
            yield


def allocate(image: ImageFile) -> None:
    """Give a large image its memory in one piece, which goes back to the system when it is freed.

    glibc keeps freed blocks of up to 32 MB for the thread that used them. With Pillow's own 16 MB
    blocks, every worker would go on holding the largest image it has ever decoded.
    """
    size = getattr(image, "_tile_size", image.size)  # a TIFF's, before it is turned
    if _NEGLIGIBLE_BYTES < 4 * size[0] * size[1] < 2**31 and image.format != "GIF":
        image.im = Image.core.new_block(image.mode, size)  # type: ignore[attr-defined]


def refusal(how_many: str, bytes_per_pixel: float, max_pixels: int) -> LimitError:
    limit = min(max_pixels, int(_allowance(max_pixels) / bytes_per_pixel))
    name = "max_pixels is" if limit == max_pixels else "for this kind of file, max_pixels allows"
    return LimitError(
        f"the image has {how_many} pixels; {name} {limit:,}", code="too_many_pixels", limit=limit
    )


def _allowance(max_pixels: int) -> int:
    """Bytes for one image. Whoever raises the pixel limit raises this in proportion."""
    return _ONE_IMAGE_BYTES * max(max_pixels, MAX_PIXELS) // MAX_PIXELS
