"""The copy of an image that is kept, to show, to export, and to embed again for another model."""

import io
import threading

from samovar_model import images

_SIDE = 384  # of the shorter side; the shipped models read 224 at most
_KEPT_AS_SENT_BYTES = 64 * 1024
_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG"

_decoding = threading.Lock()  # a large image takes hundreds of megabytes, so one at a time


def downsize(data: bytes, *, max_pixels: int) -> bytes:
    if len(data) <= _KEPT_AS_SENT_BYTES and data.startswith((_JPEG, _PNG)):
        return data
    with _decoding:
        image = images.decode(data, min_side=_SIDE, max_pixels=max_pixels)
        scale = min(1, _SIDE / min(image.size))
        # A long strip is squeezed, as the model will do anyway, rather than thinned.
        width, height = (min(round(side * scale), 4 * _SIDE) for side in image.size)
        image = image.resize((width, height))
    copy = io.BytesIO()
    if width * height <= 128 * 128:  # JPEG's blocks would show once it is enlarged
        image.save(copy, "PNG")
    else:
        image.save(copy, "JPEG", quality=90)
    return copy.getvalue()


def thumbnail(copy: bytes) -> bytes:
    with _decoding:
        return images.thumbnail(copy, 192)


def suffix(copy: bytes) -> str:
    return ".png" if copy.startswith(_PNG) else ".jpg"
