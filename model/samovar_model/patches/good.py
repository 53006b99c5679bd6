"""What good parts look like, and how far from that they themselves stray."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from PIL import Image

from samovar_model.backbones.patches import PatchBackbone, Patches, Scan
from samovar_model.heads.base import Floats
from samovar_model.images.geometry import WHOLE, Box
from samovar_model.patches.bank import Bank
from samovar_model.patches.base import Workers
from samovar_model.patches.maps import highest

_BANK_IMAGES = 16  # the bank holds as many patches as these have
_MOST_HELD_OUT = 40
_MOST_COPIES = 30
_PROBES = 3  # examples that are turned to see whether angles vary
_TURNED_IS_STRANGE = 0.15  # by this much in its score

# How scores spread among good parts before any are seen, and how many examples that is worth.
_USUAL_SPREAD, _USUAL_SPREAD_WEIGHT = 0.15, 8
_SPREADS_ALLOWED = 1.5


def score(distances: Floats, box: Box = WHOLE) -> float:
    """How strange an image is: the logarithm of the mean distance of its strangest patches."""
    return math.log(distances[highest(distances, box)].mean())


@dataclass(frozen=True, eq=False)
class Tolerance:
    usual: float  # a good part's score
    limit: float  # above which few are

    @classmethod
    def of(cls, scores: Sequence[float]) -> Self:
        squares = np.var(scores) * len(scores) + _USUAL_SPREAD**2 * _USUAL_SPREAD_WEIGHT
        variance = squares / (len(scores) - 1 + _USUAL_SPREAD_WEIGHT)
        spread = math.sqrt(variance * (1 + 1 / len(scores)))  # of a new score about this mean
        return cls(float(np.mean(scores)), float(np.mean(scores) + _SPREADS_ALLOWED * spread))

    def novelty(self, score: float) -> float:
        """From 0 to 1: one half at the limit, and about 0.27 for a usual part."""
        return (1 + math.tanh((score - self.limit) / (self.limit - self.usual) / 2)) / 2

    def heights(self, distances: Floats) -> Floats:
        """For an evidence map: 0 on most of a good part, and 1 on a plain defect."""
        floor = np.median(distances).clip(max=math.exp(self.usual) / 2)
        return np.asarray((distances - floor) / (1.5 * math.exp(self.limit) - floor))


def learn(workers: Workers, scans: Sequence[Scan]) -> tuple[Bank, list[Floats]]:
    """The bank of good examples, and the first few's maps, each against the bank without it."""
    grids = [scan.patches for scan in scans]
    most = _BANK_IMAGES * workers.backbone.n_patches
    bank = _grown(workers, Bank.of(grids[:1], [0]), list(enumerate(grids))[1:], most)
    if len(scans) == 1:
        copies = _copies(workers, scans)
        turned = Bank.of([grid for _, grid in copies], [0] * len(copies))
        stand_in = turned.distances(workers.backbone, grids[0])
        return _grown(workers, bank, copies, most), [stand_in]
    held_out = _held_out(workers, bank, grids)
    if _angles_vary(workers, bank, scans, held_out):
        bank = _grown(workers, bank, _copies(workers, scans), most)
        held_out = _held_out(workers, bank, grids)
    return bank, held_out


def _grown(workers: Workers, bank: Bank, images: Sequence[tuple[int, Patches]], most: int) -> Bank:
    """A few images at a time, whatever the number of cores, so that the bank is always the same."""
    for start in range(0, len(images), 2):
        pair = images[start : start + 2]
        maps = workers.map(partial(bank.distances, workers.backbone), [grid for _, grid in pair])
        for (owner, grid), distances in zip(pair, maps, strict=True):
            bank = bank.joined(grid, owner, distances, most=most)
    return bank


def _held_out(workers: Workers, bank: Bank, grids: Sequence[Patches]) -> list[Floats]:
    def against_others(owner: int) -> Floats:
        return bank.without(owner).distances(workers.backbone, grids[owner])

    return workers.map(against_others, range(min(len(grids), _MOST_HELD_OUT)))


def _angles_vary(
    workers: Workers, bank: Bank, scans: Sequence[Scan], held_out: Sequence[Floats]
) -> bool:
    """Whether an example, turned a quarter, is about as like the others as it was."""

    def gain(owner: int) -> float:
        grid = _turned(workers.backbone, scans[owner], 90)
        return score(bank.without(owner).distances(workers.backbone, grid)) - score(held_out[owner])

    return bool(np.mean(workers.map(gain, range(min(len(scans), _PROBES)))) < _TURNED_IS_STRANGE)


def _copies(workers: Workers, scans: Sequence[Scan]) -> list[tuple[int, Patches]]:
    step = 45 if 7 * len(scans) <= _MOST_COPIES else 90
    turns = [(owner, angle) for owner in range(len(scans)) for angle in range(step, 360, step)]

    def copy(turn: tuple[int, int]) -> tuple[int, Patches]:
        owner, angle = turn
        return owner, _turned(workers.backbone, scans[owner], angle)

    return workers.map(copy, turns[:_MOST_COPIES])


def _turned(backbone: PatchBackbone, scan: Scan, angle: int) -> Patches:
    """The corners that a turn leaves empty are filled with a mirror image."""
    picture = scan.picture().rotate(angle - angle % 90, expand=True)
    if angle % 90:
        across, down = (min(picture.size) // 2,) * 2
        padded = np.pad(np.asarray(picture), [(down, down), (across, across), (0, 0)], "symmetric")
        turned = Image.fromarray(padded).rotate(angle % 90, Image.Resampling.BICUBIC)
        picture = turned.crop((across, down, across + picture.width, down + picture.height))
    return backbone.patches(picture)
