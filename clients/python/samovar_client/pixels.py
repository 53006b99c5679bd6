"""Shrinking, which needs Pillow.

The service begins by reducing a large image. Taking that same step here, and sending every pixel
that is left, changes no answer. Colour profile and orientation go along, for the service to apply.
"""

import io
import re

from PIL import ExifTags, Image, JpegImagePlugin

_LARGE = 2**20  # pixels; the service reduces nothing smaller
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
        if _LARGE < pixels <= max_pixels and photo.size != size and min(photo.size) >= min_side:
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
