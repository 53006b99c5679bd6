"""Encoding and shrinking pictures, which needs Pillow.

The service begins by reducing a large image. Taking that same step here, and sending every pixel
that is left, changes no answer. Colour profile and orientation go along, for the service to apply.
"""

import io
import re
from typing import Any

from PIL import ExifTags, Image, JpegImagePlugin

from samovar_client.errors import ImageError

_LARGE = 2**20  # pixels; the service reduces nothing smaller
_MISSING = (128, (128, 128, 128))
_PNG_MODES = {"1", "L", "LA", "I;16", "P", "RGB", "RGBA"}
_LOSSLESS_JPEG = re.compile(rb"\xff[\xc3\xcb]\0[\x0b\x11]\x08")  # libjpeg cannot scale one


def shrink(data: bytes, side: int, min_side: int, max_pixels: int) -> bytes:
    """A JPEG decoded at reduced scale. All else goes as it is, and the service names any fault."""
    file = io.BytesIO(data)
    try:
        photo = JpegImagePlugin.JpegImageFile(file)  # reads the header alone
        size, pixels = photo.size, photo.width * photo.height
        if _LOSSLESS_JPEG.search(data, 0, file.tell()) or photo.mode not in ("RGB", "L"):
            return data
        photo.draft(None, (side, side))
        smaller = _LARGE < pixels <= max_pixels and photo.size != size
        if smaller and min(photo.size) >= min_side and _is_surely_whole(photo):
            return min(data, _save(photo, photo), key=len)
    except Exception:  # on a damaged file, Pillow raises almost anything
        pass
    return data


def encode(image: Image.Image, side: int | None, min_side: int) -> bytes:
    """A lossless file of a picture in memory, reduced if there is a `side` and it is large."""
    image.load()  # some formats turn upright as they load, and drop their orientation tag
    plain = image.mode in ("RGB", "L") and "transparency" not in image.info
    if side and plain and image.width * image.height > _LARGE:
        factor = min(image.size) // (2 * side)
        if factor > 1 and min(image.size) // factor >= min_side:
            return _save(image.reduce(factor), image)
    return _save(image, image)


def from_array(array: Any) -> Image.Image:
    """Grey, RGB or RGBA pixels. Values whose scale would be a guess are refused."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise ImageError(
            f"an array's shape is (height, width, 3), or has 1 or 4 channels, not {array.shape}; "
            "move the channels last, or give a stack of grey images as a list",
            "invalid_array",
        )
    kind = array.dtype.kind
    if kind not in "buif":
        raise ImageError(f"an array of pixels holds numbers, not {array.dtype}", "invalid_array")
    low, high = array.min(), array.max()
    if kind in "bf" and low >= 0 and high <= 1:
        return Image.fromarray((array * 255.0).round().astype("uint8"))
    if kind in "ui" and low >= 0 and high <= 255:
        return Image.fromarray(array.astype("uint8", copy=False))
    if array.ndim == 2:  # measurements, which the service stretches as it does a deep TIFF's
        return Image.fromarray(array if array.dtype == "uint16" else array.astype("float32"))
    raise ImageError(
        f"a colour array holds integers from 0 to 255 or floats from 0 to 1, not {array.dtype} "
        f"from {low:g} to {high:g}",
        "invalid_array",
    )


def _is_surely_whole(photo: Image.Image) -> bool:
    """A cut JPEG with an end marker opens: grey from there on or, if progressive, only blurred."""
    return not photo.info.get("progressive") and photo.getpixel((-1, -1)) not in _MISSING


def _save(picture: Image.Image, original: Image.Image) -> bytes:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = original.getexif().get(ExifTags.Base.Orientation, 1)
    file = io.BytesIO()
    picture.save(
        file,
        "PNG" if picture.mode in _PNG_MODES else "TIFF",
        exif=exif,
        icc_profile=original.info.get("icc_profile"),
        compress_level=1,
    )
    return file.getvalue()
