"""The fits for classes of things: boxed ones, which are searched for, and large ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from samovar_model.backbones.patches import PatchBackbone, Scan, features_only
from samovar_model.heads.base import Floats, Logits, Noise
from samovar_model.heads.gaussian import Array
from samovar_model.images.geometry import Box
from samovar_model.inference.fit import Answers, SupportSet
from samovar_model.patches import maps
from samovar_model.patches.base import FitHead, PatchFit, Workers
from samovar_model.patches.finder import Background, Finder, mark
from samovar_model.results import Options

_LOOKS = 3  # at most, for a query
_HEIGHT_BESIDE_COSINE = 0.5  # in choosing among them
_LOGITS_PER_HEIGHT = 4
_UNMARKED_HEIGHT = 0.5  # of a class that has no boxes to be found by


class _Sighting(NamedTuple):
    box: Box
    heights: Floats  # (R, C), highest in the box
    features: Floats  # of a closer look
    votes: Floats  # each marked class's greatest height in the box


@dataclass(frozen=True, eq=False)
class ObjectFit(PatchFit):
    """Find the object, look closer, and classify that."""

    finder: Finder
    marked: NDArray[np.intp]  # the classes that have boxes

    @classmethod
    def of(cls, fit_head: FitHead, workers: Workers, support: SupportSet) -> Self:
        scans = [Scan.of(example) for example in support.embeddings]
        boxed = [row for row, scan in enumerate(scans) if scan.is_boxed]
        finder = _finder(scans, boxed, support)

        def look(scan: Scan) -> Floats:
            """An example with no box is seen as a query would be, so it may be of "none"."""
            if scan.is_boxed:
                return scan.features
            box = maps.peak_box(finder.heights(scan.patches).max(-1), scan.region)
            return workers.backbone.look(scan, box)

        looks = features_only(workers.map(look, scans))
        marked = np.unique(support.classes[boxed])
        return cls(fit_head(replace(support, embeddings=looks)), finder, marked)

    def _answer(self, workers: Workers, scans: Sequence[Scan], options: Options) -> Answers:
        sightings = workers.map(partial(self._find, workers.backbone), scans)
        features = [sighting.features for sighting in sightings]
        logits, novelty = self.head.read(np.stack(features))
        votes = np.full((len(scans), len(self.head.support.counts)), _UNMARKED_HEIGHT)
        votes[:, self.marked] = [sighting.votes for sighting in sightings]
        voted = _Shifted(logits, _LOGITS_PER_HEIGHT * votes)
        result = workers.sample(voted, self.head.support.weights, options)
        pairs = zip(sightings, scans, strict=True)
        evidence = [
            maps.evidence(s.heights, s.box, scan.region) for s, scan in pairs if options.explain
        ]
        return Answers(result, novelty, self._similarities(features), evidence or None)

    def _find(self, backbone: PatchBackbone, scan: Scan) -> _Sighting:
        """Of the highest few peaks, the one that a closer look shows to be most like an example."""
        by_class = self.finder.heights(scan.patches)
        places = maps.peaks(by_class.max(-1), scan.region, _LOOKS)
        if scan.is_boxed:  # its own box may fit the object better
            places.append((scan.region, places[0][1]))
        looks = np.stack([backbone.look(scan, box) for box, _ in places])
        cosines = self.head.head.describe(self.head.params, looks) @ self.descriptions.T
        tops = [heights[maps.inside(box, heights.shape)].max() for box, heights in places]
        best = (cosines.max(1) + _HEIGHT_BESIDE_COSINE * np.array(tops)).argmax()
        box, heights = places[best]
        return _Sighting(
            box, heights, looks[best], by_class[maps.inside(box, heights.shape)].max(0)
        )


@dataclass(frozen=True, eq=False)
class _Shifted:
    logits: Logits
    shift: Array  # (Q, N)

    def draw(self, noise: Noise) -> Array:
        return self.logits.draw(noise) + self.shift


@dataclass(frozen=True, eq=False)
class OrdinaryFit(PatchFit):
    """Classify whole images, as other models do. The evidence is what marks the answer's class."""

    finder: Finder

    @classmethod
    def of(cls, fit_head: FitHead, support: SupportSet) -> Self:
        scans = [Scan.of(example) for example in support.embeddings]
        return cls(fit_head(support), _finder(scans, list(range(len(scans))), support))

    def _answer(self, workers: Workers, scans: Sequence[Scan], options: Options) -> Answers:
        answers = self._ask_head(workers, [scan.features for scan in scans], options)
        if not options.explain:
            return answers
        evidence = []
        for scan, probabilities in zip(scans, answers.predictive.probabilities, strict=True):
            heights = self.finder.heights(scan.patches)[..., probabilities.argmax()]
            peak = maps.peak_box(heights, scan.region)
            evidence.append(maps.evidence(heights, peak, scan.region))
        return replace(answers, evidence=evidence)


def _finder(scans: Sequence[Scan], rows: list[int], support: SupportSet) -> Finder:
    """For what is in the boxes of these rows."""
    marked = (scans[row] for row in rows)
    marks = [mark(s.patches, maps.coverage(s.region, s.patches.shape[1:3])) for s in marked]
    background = Background.of([scan.patches for scan in scans])
    return background.finder(np.stack(marks), support.classes[rows])
