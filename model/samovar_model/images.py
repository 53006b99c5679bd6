"""Turn the bytes of an image file into an upright, 8-bit sRGB picture."""

import io

from PIL import Image, ImageOps

from samovar_model.errors import ImageError, LimitError

MAX_PIXELS = 210_000_000


def decode(data: bytes, *, min_side: int, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """Decode to RGB. A large image may come back reduced, but never below `min_side` a side."""
    try:
        image = Image.open(io.BytesIO(data))
        if image.width * image.height > max_pixels:
            raise LimitError("the image has too many pixels", code="too_many_pixels", limit=max_pixels)
        image.draft(None, (min_side, min_side))
        return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError, SyntaxError) as error:
        raise ImageError("the file is not a readable image", code="damaged_image") from error


def thumbnail(data: bytes, side: int, *, max_pixels: int = MAX_PIXELS) -> bytes:
    """A JPEG of the image that fits in a square of `side` pixels."""
    image = decode(data, min_side=side, max_pixels=max_pixels)
    image.thumbnail((side, side))
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=85)
    return jpeg.getvalue()
