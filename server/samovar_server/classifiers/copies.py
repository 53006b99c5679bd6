"""The copy of an image that is kept, to show, to export, and to embed again for another model."""

import io
import math
import threading
from collections.abc import Iterable

from samovar_model import images
from samovar_model.inputs import Box

_SIDE = 448  # of the shorter side, or of a box's; the shipped models read no more
_LONGEST_SIDE = 2**14
_KEPT_AS_SENT_BYTES = 64 * 1024
_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG"

_decoding = threading.Lock()  # a large image takes hundreds of megabytes, so one at a time


def downsize(data: bytes, boxes: Iterable[Box], *, max_pixels: int) -> bytes:
    """The whole picture, with enough detail left in the smallest of these boxes."""
    if len(data) <= _KEPT_AS_SENT_BYTES and data.startswith((_JPEG, _PNG)):
        return data
    share = min((min(right - left, bottom - top) for left, top, right, bottom in boxes), default=1)
    side = math.ceil(min(_SIDE / share, _LONGEST_SIDE))
    copy = io.BytesIO()
    with _decoding:
        image = images.decode(data, min_side=side, max_pixels=max_pixels)
        scale = min(1, side / min(image.size))
        # A long strip is squeezed, as the model will do anyway, rather than thinned.
        width, height = (min(round(n * scale), 4 * side, _LONGEST_SIDE) for n in image.size)
        image = image.resize((width, height))
        if width * height <= 128 * 128:  # JPEG's blocks would show once it is enlarged
            image.save(copy, "PNG")
        elif share * min(width, height) <= 128:  # as they would in so small a box
            image.save(copy, "JPEG", quality=95, subsampling="4:4:4")
        else:
            image.save(copy, "JPEG", quality=90)
    return copy.getvalue()


def thumbnail(copy: bytes) -> bytes:
    with _decoding:
        return images.thumbnail(copy, 192)


def suffix(copy: bytes) -> str:
    return ".png" if copy.startswith(_PNG) else ".jpg"


def media_type(copy: bytes) -> str:
    return "image/png" if copy.startswith(_PNG) else "image/jpeg"
