"""Find copies of one picture, even re-saved or resized, without merging pictures that look alike.

This compares pixels, not features: a backbone is trained to make two photos of one thing look the
same, and blur moves its features further than a small defect does.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from samovar_model.images import decode

_SIDE = 32
_CLOSE_SIDE = 256  # where a match is confirmed
_CANDIDATES = 4  # each picture is compared in full with this many of the closest
_ROWS_AT_ONCE = 256
_MOST_COPIES = 4  # of one picture at one size; more are frames of one scene
_LEEWAY = np.array([1, 2.5, 2.5])  # compression is harder on chroma than on luma


class Miniature(NamedTuple):
    pixels: NDArray[np.uint8]  # (32, 32, 3) in YCbCr
    size: tuple[int, int]  # of the picture that it was made from


def miniature(data: bytes) -> Miniature:
    picture = decode(data, min_side=4 * _SIDE)
    small = picture.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    return Miniature(np.asarray(small.convert("YCbCr")), picture.size)


def find_originals(miniatures: Sequence[Miniature], read: Callable[[int], bytes]) -> list[int]:
    """For each picture, the index of the first one that it is a copy of, or else its own."""

    def is_copy(original: int, index: int) -> bool:
        alike = _same(miniatures[original], miniatures[index])
        return alike and not _one_has_a_mark(read(original), read(index))

    luma = np.array([m.pixels[..., 0].ravel() for m in miniatures], np.float32) - 128
    half_norms = (luma**2).sum(axis=-1) / 2
    originals: list[int] = []
    for start in range(0, len(luma), _ROWS_AT_ONCE):
        stop = start + _ROWS_AT_ONCE
        for index, products in enumerate(luma[start:stop] @ luma[:stop].T, start):
            distances = half_norms[:index] - products[:index]  # half the square, less a constant
            closest = np.argsort(distances)[:_CANDIDATES].tolist()
            candidates = dict.fromkeys(originals[other] for other in closest)
            originals.append(next((c for c in candidates if is_copy(c, index)), index))
    return originals


def are_frames(miniatures: Sequence[Miniature], originals: Sequence[int]) -> bool:
    """Whether these distinct files are from a fixed camera, under which good parts all look alike.

    No pair can tell a second frame from a second saving, but nobody saves a picture so often.
    """
    alike = Counter(zip(originals, (each.size for each in miniatures), strict=True))
    return sum(count for count in alike.values() if count > _MOST_COPIES) > len(originals) / 10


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


def _one_has_a_mark(first: bytes, second: bytes) -> bool:
    """Under a fixed camera, a part with a small defect has the miniature of a good one."""
    if first == second:
        return False
    pictures = [decode(data, min_side=_CLOSE_SIDE).convert("L") for data in (first, second)]
    side = min(_CLOSE_SIDE, *pictures[0].size, *pictures[1].size)
    one, other = (
        picture.resize((side, side), Image.Resampling.BILINEAR).filter(ImageFilter.BoxBlur(1))
        for picture in pictures
    )
    # Only what both show is contrast that resampling could disturb.
    contrast = np.minimum(_contrast(one), _contrast(other))
    return bool((np.abs(np.asarray(one, int) - np.asarray(other)) > 12 + contrast / 2).any())


def _contrast(picture: Image.Image) -> NDArray[np.float32]:
    high, low = picture.filter(ImageFilter.MaxFilter(5)), picture.filter(ImageFilter.MinFilter(5))
    return np.asarray(high, np.float32) - np.asarray(low, np.float32)


def _neighbourhoods(pictures: NDArray[np.float32]) -> NDArray[np.float32]:
    """The 3×3 pixels around each: (P, H, W, C) to (P, H, W, C, 3, 3)."""
    padded = np.pad(pictures, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    return sliding_window_view(padded, (3, 3), axis=(1, 2))
