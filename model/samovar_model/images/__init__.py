"""The one path from an image file's bytes to an upright, 8-bit sRGB picture.

    identify → check the size → decode → crop → reduce → convert to sRGB → rotate

Reducing comes as early as each format allows, so that the later steps cost next to nothing.
"""

import io
import math
import warnings
from collections.abc import Sequence
from contextlib import closing

import numpy as np
from PIL import Image, ImageDraw

from samovar_model.errors import SamovarError
from samovar_model.images import colour, depth, formats, geometry, limits
from samovar_model.images.geometry import WHOLE, Box
from samovar_model.images.limits import MAX_PIXELS

__all__ = ["MAX_PIXELS", "decode", "overlay", "thumbnail"]

_HEAT = (255, 40, 0)

# Cameras write odd metadata all the time, and Pillow's remarks on it name no file.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")


def decode(
    data: bytes, *, min_side: int, max_pixels: int = MAX_PIXELS, box: Box | None = None
) -> Image.Image:
    """Decode to RGB, cropped to `box`. It may come back reduced, but never below `min_side`."""
    file_format = formats.identify(data)
    try:
        return _decode(data, file_format, min_side, max_pixels, box or WHOLE)
    except (SamovarError, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError as error:  # some readers apply Pillow's own limit first
        raise limits.refusal("too many", file_format.bytes_per_pixel, max_pixels) from error
    except Exception as error:  # on a damaged file, the decoders raise almost anything
        raise file_format.unreadable(error) from error


def thumbnail(
    data: bytes, side: int, *, max_pixels: int = MAX_PIXELS, box: Box | None = None
) -> bytes:
    """A JPEG of the image, without its metadata, that fits in a square of `side` pixels."""
    picture = decode(data, min_side=side, max_pixels=max_pixels, box=box)
    picture.thumbnail((side, side))
    return _jpeg(picture)


def overlay(
    image: bytes,
    map: Sequence[Sequence[float]],
    box: Box,
    *,
    side: int = 1024,
    max_pixels: int = MAX_PIXELS,
) -> bytes:
    """A JPEG of the image, tinted red where an evidence `map` is high, with `box` outlined."""
    picture = decode(image, min_side=side, max_pixels=max_pixels)
    picture.thumbnail((side, side))
    # Squared, so that faint evidence leaves the picture visible.
    tint = Image.fromarray(np.rint(150 * np.square(map)).astype(np.uint8))
    picture.paste(_HEAT, mask=tint.resize(picture.size, Image.Resampling.BILINEAR))
    left, top, right, bottom = geometry.region(box, picture.size)
    line = max(1, max(picture.size) // 250)
    for ink, width in ("black", 2 * line), ("yellow", line):  # one shows on any ground
        ImageDraw.Draw(picture).rectangle((left, top, right - 1, bottom - 1), None, ink, width)
    return _jpeg(picture)


def _decode(
    data: bytes, file_format: formats.Format, min_side: int, max_pixels: int, box: Box
) -> Image.Image:
    image = file_format.open(data)  # reads the header alone
    size, bytes_per_pixel = image.size, file_format.bytes_per_pixel
    across, down = box[2] - box[0], box[3] - box[1]
    min_side = math.ceil(min_side / min(across, down))  # of the whole image, either way up
    if _is_large(image, across * down) and file_format.name == "JPEG":
        bytes_per_pixel = formats.draft_jpeg(image, data, min_side)
    # Stopping at twice `min_side` leaves the last step to a better filter than block means.
    factor = max(1, min(image.size) // (2 * min_side)) if _is_large(image, across * down) else 1
    deep = depth.is_deep(image)
    # The later steps copy what is left after reducing, which for a long strip is everything.
    left = image.width * image.height / factor**2 / (size[0] * size[1])
    bytes_per_pixel += left * (32 * len(image.getbands()) if deep else 12 * across * down)

    with limits.admitted(size, bytes_per_pixel, max_pixels), closing(image):
        if deep:
            picture = depth.to_8_bits(image, factor, reopen=lambda: file_format.open(data))
            picture = picture.crop(geometry.region(box, picture.size, geometry.orientation(image)))
        else:
            picture = colour.flatten(image, factor, box)
        picture = colour.to_srgb(picture, image.info.get("icc_profile"))
        picture = geometry.upright(picture, geometry.orientation(image))
    picture.info = {}
    return picture


def _is_large(image: Image.Image, share: float) -> bool:
    return share * image.width * image.height > 2**20  # below, reducing saves too little


def _jpeg(picture: Image.Image) -> bytes:
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=85)
    return jpeg.getvalue()
