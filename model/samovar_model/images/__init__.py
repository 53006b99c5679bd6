"""The one path from an image file's bytes to an upright, 8-bit sRGB picture.

    identify → check the size → decode → reduce → convert to sRGB → rotate

Reducing comes as early as each format allows, so that the later steps cost next to nothing.
"""

import io
import warnings
from contextlib import closing

from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile

from samovar_model.errors import SamovarError
from samovar_model.images import colour, depth, formats, limits
from samovar_model.images.limits import MAX_PIXELS

__all__ = ["MAX_PIXELS", "decode", "thumbnail"]

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Cameras write odd metadata all the time, and Pillow's remarks on it name no file.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")


def decode(data: bytes, *, min_side: int, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """Decode to RGB. A large image may come back reduced, but never below `min_side` a side."""
    file_format = formats.identify(data)
    try:
        return _decode(data, file_format, min_side, max_pixels)
    except (SamovarError, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError as error:  # some readers apply Pillow's own limit first
        raise limits.refusal("too many", file_format.bytes_per_pixel, max_pixels) from error
    except Exception as error:  # on a damaged file, the decoders raise almost anything
        raise file_format.unreadable(error) from error


def thumbnail(data: bytes, side: int, *, max_pixels: int = MAX_PIXELS) -> bytes:
    """A JPEG of the image, without its metadata, that fits in a square of `side` pixels."""
    picture = decode(data, min_side=side, max_pixels=max_pixels)
    picture.thumbnail((side, side))
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=85)
    return jpeg.getvalue()


def _decode(
    data: bytes, file_format: formats.Format, min_side: int, max_pixels: int
) -> Image.Image:
    image = file_format.open(data)  # reads the header alone
    size, bytes_per_pixel = image.size, file_format.bytes_per_pixel
    if _is_large(image) and file_format.name == "JPEG":
        bytes_per_pixel = formats.draft_jpeg(image, data, min_side)
    # Stopping at twice `min_side` leaves the last step to a better filter than block means.
    factor = max(1, min(image.size) // (2 * min_side)) if _is_large(image) else 1
    deep = depth.is_deep(image)
    # The later steps copy what is left after reducing, which for a long strip is everything.
    left = image.width * image.height / factor**2 / (size[0] * size[1])
    bytes_per_pixel += left * (32 * len(image.getbands()) if deep else 12)

    with limits.admitted(size, bytes_per_pixel, max_pixels), closing(image):
        if deep:
            picture = depth.to_8_bits(image, factor, reopen=lambda: file_format.open(data))
        else:
            picture = colour.flatten(image, factor)
        picture = colour.to_srgb(picture, image.info.get("icc_profile"))
        picture = _upright(picture, image)
    picture.info = {}
    return picture


def _is_large(image: ImageFile) -> bool:
    return image.width * image.height > 2**20  # below, reducing saves too little to be worth it


def _upright(picture: Image.Image, image: ImageFile) -> Image.Image:
    """Apply the file's orientation. The TIFF and HEIF readers have done so, and cleared it."""
    try:
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # damaged metadata does not spoil the pixels
        return picture
    return picture if turn is None else picture.transpose(turn)
