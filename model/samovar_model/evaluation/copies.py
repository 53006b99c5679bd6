"""Find copies of one picture, even re-saved or resized, without merging pictures that look alike.

This compares pixels, not features: a backbone is trained to make two photos of one thing look the
same, and blur moves its features further than a small defect does.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from samovar_model.images import decode

_SIDE = 32
_CANDIDATES = 4  # each picture is compared in full with this many of the closest
_ROWS_AT_ONCE = 256
_LEEWAY = np.array([1, 2.5, 2.5])  # compression is harder on chroma than on luma


class Miniature(NamedTuple):
    pixels: NDArray[np.uint8]  # (32, 32, 3) in YCbCr
    size: tuple[int, int]  # of the picture that it was made from


def miniature(data: bytes) -> Miniature:
    picture = decode(data, min_side=4 * _SIDE)
    small = picture.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    return Miniature(np.asarray(small.convert("YCbCr")), picture.size)


def find_originals(miniatures: Sequence[Miniature]) -> list[int]:
    """For each picture, the index of the first one that it is a copy of, or else its own."""
    luma = np.array([m.pixels[..., 0].ravel() for m in miniatures], np.float32) - 128
    half_norms = (luma**2).sum(axis=-1) / 2
    originals: list[int] = []
    for start in range(0, len(luma), _ROWS_AT_ONCE):
        stop = start + _ROWS_AT_ONCE
        for index, products in enumerate(luma[start:stop] @ luma[:stop].T, start):
            distances = half_norms[:index] - products[:index]  # half the square, less a constant
            closest = np.argsort(distances)[:_CANDIDATES].tolist()
            candidates = (originals[other] for other in closest)
            matches = (c for c in candidates if _same(miniatures[c], miniatures[index]))
            originals.append(next(matches, index))
    return originals


def _same(first: Miniature, second: Miniature) -> bool:
    """Whether the two differ by no more than compression and resampling explain."""
    pair = np.array([first.pixels, second.pixels], np.float32)  # (2, H, W, 3)
    resized = first.size != second.size
    if resized or min(first.size) < 3 * _SIDE:
        # Resizing, and compressing a tiny image, disturb detail that even a miniature shows.
        pair = _neighbourhoods(pair).mean(axis=(-2, -1))
    difference = (pair[0] - pair[1]) / (1.5 if resized else 1)
    luma = pair.mean(axis=0, keepdims=True)[..., :1]
    if difference[..., 0].std() > 0.5 + 0.08 * luma.std() or (difference**2).mean() > 4**2:
        return False
    # One small mark makes another picture. Resampling errs in proportion to the local contrast.
    contrast = np.ptp(_neighbourhoods(luma), axis=(-2, -1))
    return bool((np.abs(difference) <= (4 + contrast / 6) * _LEEWAY).all())


def _neighbourhoods(pictures: NDArray[np.float32]) -> NDArray[np.float32]:
    """The 3×3 pixels around each: (P, H, W, C) to (P, H, W, C, 3, 3)."""
    padded = np.pad(pictures, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    return sliding_window_view(padded, (3, 3), axis=(1, 2))
