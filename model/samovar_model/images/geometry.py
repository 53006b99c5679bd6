"""Which way up a file's pixels lie, and where a box falls among them."""

from PIL import ExifTags, Image

Box = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the upright image
Region = tuple[int, int, int, int]  # the same edges, in pixels

WHOLE: Box = (0, 0, 1, 1)

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def orientation(image: Image.Image) -> int:
    """The Exif orientation of a loaded image. The TIFF and HEIF readers have applied theirs."""
    try:
        value = image.getexif().get(ExifTags.Base.Orientation, 1)
        return int(value) if value in _UPRIGHT else 1
    except Exception:  # damaged metadata does not spoil the pixels
        return 1


def upright(picture: Image.Image, orientation: int) -> Image.Image:
    return picture.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else picture


def region(box: Box, size: tuple[int, int], orientation: int = 1) -> Region:
    """The pixels of the box, at least one, in an image that is stored in this orientation."""
    sideways = orientation in (5, 6, 7, 8)
    width, height = size[::-1] if sideways else size
    left, right = _span(box[0], box[2], width, mirrored=orientation in (2, 3, 6, 7))
    top, bottom = _span(box[1], box[3], height, mirrored=orientation in (3, 4, 7, 8))
    return (top, left, bottom, right) if sideways else (left, top, right, bottom)


def _span(start: float, end: float, length: int, *, mirrored: bool) -> tuple[int, int]:
    first = min(round(start * length), length - 1)
    last = max(round(end * length), first + 1)
    return (length - last, length - first) if mirrored else (first, last)
