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
from samovar_model.patches.maps import highest, near_edge

_BANK_IMAGES = 32  # the bank holds at most as many patches as these have
_AT_ONCE = 4
_PROBED, _CLEARLY_NEARER = 10, 1.15  # see `_angles_vary`
_JUDGED_SHARE = 0.005  # of an image's patches, by which it is scored
_FLAW_WEIGHT = 0.8  # a plain crack or pit counts as this much stranger
_EDGE_WEIGHT = 0.15  # a patch at the edge counts as this much less strange
_LONE_EXAMPLE = 1.3  # another part strays this much more than a turned copy does

# How scores spread among good parts before any are seen, and how many examples that is worth.
_USUAL_SPREAD, _USUAL_SPREAD_WEIGHT = 0.15, 8
_SPREADS_ALLOWED = 1.5


def strangeness(backbone: PatchBackbone, bank: Bank, grid: Patches) -> Floats:
    """A map (R, C) of distances from the good patches, weighted by how much they should matter.

    Good parts differ in more ways than a few examples show: seldom by a crack or a pit, and often
    at the picture's edge, where the framing cuts things off.
    """
    flaws = 1 + _FLAW_WEIGHT * backbone.flaw_likeness(grid)
    edges = 1 - _EDGE_WEIGHT * near_edge(grid.shape[1:3])
    return bank.distances(backbone, grid) * flaws * edges


def score(distances: Floats, box: Box = WHOLE) -> float:
    """How strange an image is: the logarithm of the mean distance of its strangest patches."""
    return math.log(distances[highest(distances, box, _JUDGED_SHARE)].mean())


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


def learn(workers: Workers, scans: Sequence[Scan]) -> tuple[Bank, dict[int, Floats]]:
    """The bank of good examples; and for some of them, their maps against a bank without them."""
    if len(scans) > _BANK_IMAGES:
        return _thinned(workers, scans)
    backbone, grids = workers.backbone, [scan.patches for scan in scans]
    copies = _copies(workers, scans)
    owners = [*range(len(grids)), *(owner for owner, _ in copies)]
    bank = Bank.of([*grids, *(grid for _, grid in copies)], owners)
    if len(scans) == 1:  # its turned copies stand in for other examples
        turned = Bank.of([grid for _, grid in copies], owners[1:])
        return bank, {0: _LONE_EXAMPLE * strangeness(backbone, turned, grids[0])}
    maps = workers.map(
        lambda n: strangeness(backbone, bank.without(n), grids[n]), range(len(grids))
    )
    return bank, dict(enumerate(maps))


def _thinned(workers: Workers, scans: Sequence[Scan]) -> tuple[Bank, dict[int, Floats]]:
    """Of more examples than the bank has room for, keep the rarest patches.

    Taking an example out of such a bank would leave gaps, so the last ones are measured before they
    join. They come a fixed number at a time, so that the number of cores changes nothing.
    """
    most, held_out = _BANK_IMAGES * workers.backbone.n_patches, {}
    bank = Bank.of([scan.patches for scan in scans[:_AT_ONCE]], range(_AT_ONCE))
    for start in range(_AT_ONCE, len(scans), _AT_ONCE):
        grids = [scan.patches for scan in scans[start : start + _AT_ONCE]]
        maps = workers.map(partial(strangeness, workers.backbone, bank), grids)
        for owner, (grid, distances) in enumerate(zip(grids, maps, strict=True), start):
            bank, held_out[owner] = bank.joined(grid, owner, distances, most=most), distances
    return bank, dict(list(held_out.items())[-_BANK_IMAGES // 2 :])


def _copies(workers: Workers, scans: Sequence[Scan]) -> list[tuple[int, Patches]]:
    """Turned copies and their owners, if the parts' angles vary or one example cannot tell."""

    def copy(turn: tuple[int, int]) -> tuple[int, Patches]:
        owner, angle = turn
        return owner, _turned(workers.backbone, scans[owner], angle)

    groups = (90, 180, 270), (45, 135, 225, 315)
    turns = [(owner, angle) for group in groups for owner in range(len(scans)) for angle in group]
    turns = turns[: _BANK_IMAGES - len(scans)]
    probes = workers.map(copy, turns[:3])
    if len(scans) > 1 and not _angles_vary(workers, scans, [grid for _, grid in probes]):
        return []
    return probes + workers.map(copy, turns[3:])


def _angles_vary(workers: Workers, scans: Sequence[Scan], turned: Sequence[Patches]) -> bool:
    """Whether any example is clearly more like a turned copy of the first than like the first."""
    views = [Bank.of([grid], [0]) for grid in (scans[0].patches, *turned)]

    def gain(scan: Scan) -> float:
        means = [view.distances(workers.backbone, scan.patches).mean() for view in views]
        return float(means[0] / min(means))

    return max(workers.map(gain, scans[1:_PROBED])) > _CLEARLY_NEARER


def _turned(backbone: PatchBackbone, scan: Scan, angle: int) -> Patches:
    """The corners that a turn leaves empty are filled with a mirror image."""
    picture = scan.picture().rotate(angle - angle % 90, expand=True)
    if angle % 90:
        across, down = (min(picture.size) // 2,) * 2
        padded = np.pad(np.asarray(picture), [(down, down), (across, across), (0, 0)], "symmetric")
        turned = Image.fromarray(padded).rotate(angle % 90, Image.Resampling.BICUBIC)
        picture = turned.crop((across, down, across + picture.width, down + picture.height))
    return backbone.patches(picture)
