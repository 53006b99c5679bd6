"""Work through a large image a band at a time, so that no step copies it whole."""

from collections.abc import Iterator

from PIL import Image

from samovar_model.images.geometry import Region

_BAND_PIXELS = 2**18


def bands(image: Image.Image, factor: int, region: Region) -> Iterator[Image.Image]:
    """Yield a region's bands from top to bottom, in heights that `factor` divides."""
    left, top, right, bottom = region
    rows = rows_at_once(right - left, factor)
    for row in range(top, bottom, rows):
        yield image.crop((left, row, right, min(row + rows, bottom)))


def rows_at_once(width: int, factor: int) -> int:
    return factor * max(1, _BAND_PIXELS // (width * factor))


def reduced_size(region: Region, factor: int) -> tuple[int, int]:
    left, top, right, bottom = region
    return -((left - right) // factor), -((top - bottom) // factor)
