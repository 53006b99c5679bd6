"""Work through a large image a band at a time, so that no step copies it whole."""

from collections.abc import Iterator

from PIL import Image

_BAND_PIXELS = 2**18


def bands(image: Image.Image, factor: int) -> Iterator[Image.Image]:
    """Yield bands from top to bottom, in heights that `factor` divides."""
    rows = factor * max(1, _BAND_PIXELS // (image.width * factor))
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height)))


def reduced_size(image: Image.Image, factor: int) -> tuple[int, int]:
    return -(-image.width // factor), -(-image.height // factor)
