"""Bring 16-bit, 32-bit and floating-point samples down to 8 bits.

Instruments rarely fill the range of the type they write: a 12-bit sensor stores 0 to 4,095 in
16 bits. The range is therefore read from the samples.
"""

import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile

from samovar_model.images.bands import bands
from samovar_model.images.formats import unsupported

Samples = NDArray[np.float32]  # (H, W, C)

_USUAL_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_HOT_PIXELS = 1e-4  # this share of the samples may lie above white
_NATIVE = "L" if sys.byteorder == "little" else "B"

# Grey TIFFs that Pillow can unpack but does not list. NumPy's default, float64, is one.
TiffImagePlugin.OPEN_INFO |= {
    # byte order, zero is black, sample format, fill order, bits, extra samples: mode, layout
    (b"II", 1, (3,), 1, (64,), ()): ("F", "F;64F"),
    (b"MM", 1, (3,), 1, (64,), ()): ("F", "F;64BF"),
    (b"MM", 1, (1,), 1, (32,), ()): ("I", "I;32B"),
    (b"MM", 0, (1,), 1, (16,), ()): ("I;16B", "I;16B"),
}


def is_deep(image: ImageFile) -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return image.mode.startswith(("I", "F"))
    if image.format in ("PNG", "PPM"):
        return ";16" in _layout(image.tile[0].args)
    premultiplied = _tiff_tag(image, Tag.ExtraSamples) == 1  # written by editors, at full range
    return _tiff_tag(image, Tag.BitsPerSample) == 16 and not premultiplied


def to_8_bits(image: ImageFile, factor: int, reopen: Callable[[], ImageFile]) -> Image.Image:
    """Decode to opaque grey or RGB, `factor` times smaller."""
    if image.mode in ("RGB", "RGBA"):
        samples, widened = _read_colour(image, factor, reopen)
    else:
        samples, widened = _read_grey(image, factor)

    if image.mode == "RGBA":
        samples, opacity = samples[..., :3], samples[..., 3:] / 65535
    else:
        key = image.info.get("transparency", np.nan)
        opacity = (samples != key).any(axis=-1, keepdims=True).astype(np.float32)

    black, white = (0, 65535) if widened else _range(samples[opacity[..., 0] > 0])
    shade = ((samples - black) / (white - black)).clip(0, 1)
    if _tiff_tag(image, Tag.PhotometricInterpretation) == 0:  # zero is white
        shade = 1 - shade
    pixels = np.rint(255 * (1 - opacity * (1 - shade))).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def _range(samples: NDArray[np.float32]) -> tuple[float, float]:
    """Black and white: a usual range that the samples fairly fill, or else their own."""
    if not samples.size:
        return 0, 1
    low = float(samples.min())
    high = float(np.quantile(samples, 1 - _HOT_PIXELS, method="higher"))
    if high == low:  # a few marks on a plain ground are the picture, not hot pixels
        high = float(samples.max())
    for white in _USUAL_WHITES:
        if low >= 0 and white / 16 <= high <= white:
            return 0, white
    return (low, high) if high > low else (0, max(high, 1))


def _read_grey(image: ImageFile, factor: int) -> tuple[Samples, bool]:
    """The samples, and whether they were widened from 8 bits, which multiplies them by 257."""
    if image.mode in ("I", "F") and image.tile[0].codec_name == "libtiff":
        # libtiff returns native byte order, which Pillow allows for in unsigned samples only.
        _set_layouts(image, lambda layout: layout.replace("B", "N"))
    unsigned = image.mode == "I" and _tiff_tag(image, Tag.SampleFormat) != 2
    image.load()
    means, widened = [], image.mode.startswith("I;16")
    for band in bands(image, factor, (0, 0, *image.size)):
        values = np.asarray(band).view(np.uint32) if unsigned else np.asarray(band)
        widened = widened and not (values % 257).any()
        means.append(_block_means(np.nan_to_num(values, posinf=0, neginf=0)[..., None], factor))
    return np.concatenate(means), widened


def _read_colour(
    image: ImageFile, factor: int, reopen: Callable[[], ImageFile]
) -> tuple[Samples, bool]:
    """Pillow keeps only each colour sample's high byte. Told the wrong byte order, it keeps the
    low one: so decode twice, one copy at a time."""
    planar = _tiff_tag(image, Tag.PlanarConfiguration) == 2
    if planar and image.tile[0].codec_name == "libtiff":
        raise unsupported("this TIFF file has 16-bit colour in separate, compressed planes")

    def read(copy: ImageFile, *, swap: bool) -> Samples:
        if planar:  # Pillow would read each plane as 8-bit
            order = "L" if copy.tag_v2.prefix == b"II" else "B"  # type: ignore[attr-defined]
            _set_layouts(copy, lambda layout: f"{layout};16{order}")
        if swap:
            _set_layouts(copy, _swapped)
        copy.load()
        parts = bands(copy, factor, (0, 0, *copy.size))
        return np.concatenate([_block_means(np.asarray(part), factor) for part in parts])

    grey_with_alpha = _layout(image.tile[0].args) == "LA;16B"
    with closing(reopen()) as copy:
        low = read(copy, swap=True)
    high = read(image, swap=False)
    if grey_with_alpha:
        low = low[..., [1, 1, 1, 3]]
    return 256 * high + low, np.array_equal(high, low)


def _swapped(layout: str) -> str:
    if layout == "LA;16B":
        return "RGBA"  # it has no little-endian twin, but this keeps all four bytes
    order = layout[-1].replace("N", _NATIVE)
    return layout[:-1] + ("L" if order == "B" else "B")


def _block_means(values: NDArray[Any], factor: int) -> Samples:
    planes = np.moveaxis(values, -1, 0).clip(-1e30, 1e30).astype(np.float32)  # sums stay finite
    return np.stack([np.asarray(Image.fromarray(p).reduce(factor)) for p in planes], axis=-1)


def _layout(args: Any) -> str:
    """What Pillow calls the raw mode: how the file lays out a pixel's bytes."""
    return str(args[0] if isinstance(args, tuple) else args)


def _set_layouts(image: ImageFile, change: Callable[[str], str]) -> None:
    for index, tile in enumerate(image.tile):
        rest = tile.args[1:] if isinstance(tile.args, tuple) else ()
        image.tile[index] = tile._replace(args=(change(_layout(tile.args)), *rest))


def _tiff_tag(image: ImageFile, tag: int) -> object:
    """The tag's first value, or None, as for any file that is not a TIFF."""
    value = getattr(image, "tag_v2", {}).get(tag)
    return value[0] if isinstance(value, tuple) and value else value
