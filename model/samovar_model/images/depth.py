"""Bring 16-bit, 32-bit and floating-point samples down to 8 bits.

Instruments rarely fill the range of the type they write: a 12-bit sensor stores 0 to 4,095 in
16 bits. The range is therefore read from the samples.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from samovar_model.images import geometry
from samovar_model.images.bands import rows_at_once

Samples = NDArray[Any]  # (H, W, C), in the file's own type
Means = NDArray[np.float32]  # (H, W, C), with NaN where nothing was measured

_USUAL_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_HOT_PIXELS = 1e-4  # this share of the samples may lie above white
_USUAL_NO_DATA = (-9999, -32767, -32768, -(2**31))  # if it is the lowest value, declared or not
_LARGEST = 1e30  # beyond this, a float too only marks a gap


@dataclass(frozen=True)
class Raster:
    """What the header says of a file whose samples Pillow would not keep as they are."""

    size: tuple[int, int]
    n_bands: int  # that `read` gives: grey or colour, and perhaps alpha
    bytes_per_pixel: float  # that reading takes
    read: Callable[[], tuple[Samples, int]]  # the samples, and their orientation
    has_alpha: bool | None = None  # by default, if the number of bands is even
    profile: object = None
    zero_is_white: bool = False
    no_data: float | None = None


def to_8_bits(raster: Raster, box: geometry.Box, factor: int, whole_factor: int) -> Image.Image:
    """The box as upright, opaque grey or RGB, `factor` times smaller.

    Black and white are those of the whole image, which is judged `whole_factor` times smaller.
    """
    samples = geometry.upright_array(*raster.read())
    has_alpha = samples.shape[-1] % 2 == 0 if raster.has_alpha is None else raster.has_alpha
    widened = samples.dtype.str[1:] == "u2" and not any((b % 257).any() for b in _bands(samples, 1))
    narrow = widened or samples.dtype == np.uint8
    colours = samples[..., :-1] if has_alpha else samples
    opaque = _opaque(samples[..., -1], narrow) if has_alpha else None
    gaps = [] if narrow else _gaps(colours, raster.no_data)

    def reduced(part: geometry.Box, factor: int) -> tuple[Means, Means]:
        left, top, right, bottom = geometry.region(part, (samples.shape[1], samples.shape[0]))
        means = _block_means(colours[top:bottom, left:right], factor, gaps)
        if opaque is None:
            return means, np.ones_like(means[..., :1])
        alpha = _block_means(samples[top:bottom, left:right, -1:], factor, [])
        return means, np.nan_to_num(alpha / opaque).clip(0, 1)

    means, opacity = reduced(geometry.WHOLE, whole_factor)
    black, white = (
        (0, np.iinfo(samples.dtype).max) if narrow else _range(means[opacity[..., 0] > 0])
    )
    if box != geometry.WHOLE:
        means, opacity = reduced(box, factor)

    shade = ((means - black) / (white - black)).clip(0, 1)
    shade = np.nan_to_num(1 - shade if raster.zero_is_white else shade)
    pixels = np.rint(255 * (1 - opacity * (1 - shade))).astype(np.uint8)
    if pixels.shape[-1] == 2:  # two bands are shown as red and green
        pixels = np.dstack([pixels, np.zeros_like(pixels[..., 0])])
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def _opaque(alpha: Samples, narrow: bool) -> float | None:
    """The value that means opaque, or None: writers also call a fourth colour band alpha."""
    full = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
    highest = float(np.fmax.reduce(alpha, axis=None))
    if narrow or highest == full:
        return full
    is_a_mask = highest > 0 and np.count_nonzero(alpha == highest) > np.count_nonzero(alpha) / 2
    return highest if is_a_mask else None


def _gaps(samples: Samples, declared: float | None) -> list[float]:
    """The values that stand where nothing was measured."""
    lowest = float(np.fmin.reduce(samples, axis=None))
    return [*([] if declared is None else [declared]), *([lowest] * (lowest in _USUAL_NO_DATA))]


def _range(samples: Means) -> tuple[float, float]:
    """Black and white: a usual range that the samples fairly fill, or else their own."""
    samples = samples[~np.isnan(samples)]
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


def _block_means(samples: Samples, factor: int, gaps: list[float]) -> Means:
    means = []
    for band in _bands(samples, factor):
        with np.errstate(over="ignore", invalid="ignore"):
            measured = np.abs(values := band.astype(np.float32)) < _LARGEST
            for gap in gaps:
                measured &= band != gap
            sums = _reduce(np.where(measured, values, np.float32(0)), factor)
            means.append(sums if measured.all() else sums / _reduce(measured, factor))
    return np.concatenate(means)


def _reduce(values: Samples, factor: int) -> Means:
    planes = np.moveaxis(values, -1, 0).astype(np.float32, copy=False)
    return np.stack([np.asarray(Image.fromarray(p).reduce(factor)) for p in planes], axis=-1)


def _bands(samples: Samples, factor: int) -> Iterator[Samples]:
    rows = rows_at_once(samples.shape[1], factor)
    return (samples[top : top + rows] for top in range(0, len(samples), rows))
