"""The fits for parts that should all look alike: good examples alone, or with defective ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from samovar_model.backbones.patches import Scan, features_only
from samovar_model.heads.base import Floats
from samovar_model.heads.gaussian import Gaussian
from samovar_model.images.geometry import Box
from samovar_model.inference.fit import Answers, Finding, SupportSet
from samovar_model.inference.whole_images import WholeImageFit
from samovar_model.patches import maps
from samovar_model.patches.bank import Bank
from samovar_model.patches.base import FitHead, PatchFit, Workers
from samovar_model.patches.finder import Background, Finder, mark
from samovar_model.patches.good import Tolerance, learn, score, strangeness
from samovar_model.patches.odds import DefectLogits, posterior
from samovar_model.results import Evidence, Options

_RESEMBLANCE = 0.4  # a patch just like the known defects counts as this much stranger
_MARKED_SHARE = 0.01  # of a defective example's patches, which stand for its defect


@dataclass(frozen=True, eq=False)
class Inspection:
    """One image, with each patch's `strangeness`."""

    scan: Scan
    distances: Floats  # (R, C)

    @classmethod
    def of(cls, workers: Workers, bank: Bank, scan: Scan) -> Self:
        return cls(scan, strangeness(workers.backbone, bank, scan.patches))

    @property
    def score(self) -> float:
        return score(self.distances, self.scan.region)

    def weighed(self, known_defects: Finder) -> "Inspection":
        resemblance = known_defects.heights(self.scan.patches).max(-1, initial=0)
        return Inspection(self.scan, self.distances * (1 + _RESEMBLANCE * resemblance))

    def mark(self) -> Floats:
        strangest = maps.highest(self.distances, self.scan.region, _MARKED_SHARE)
        return mark(self.scan.patches, strangest)

    def peak(self, tolerance: Tolerance) -> Box:
        return maps.peak_box(tolerance.heights(self.distances), self.scan.region)

    def evidence(self, tolerance: Tolerance) -> Evidence:
        heights = tolerance.heights(self.distances)
        return maps.evidence(heights, self.peak(tolerance), self.scan.region)


@dataclass(frozen=True, eq=False)
class GoodOnlyFit(PatchFit):
    """One class. A query's novelty says whether any small part of it is unlike the examples."""

    bank: Bank
    tolerance: Tolerance

    @classmethod
    def of(cls, fit_head: FitHead, workers: Workers, support: SupportSet) -> Self:
        bank, held_out = learn(workers, [Scan.of(example) for example in support.embeddings])
        return cls(fit_head(support), bank, Tolerance.of([*map(score, held_out.values())]))

    def _answer(self, workers: Workers, scans: Sequence[Scan], options: Options) -> Answers:
        parts = workers.map(partial(Inspection.of, workers, self.bank), scans)
        return replace(
            self._ask_head(workers, [scan.whole for scan in scans], options),
            novelty=np.array([self.tolerance.novelty(part.score) for part in parts]),
            evidence=[part.evidence(self.tolerance) for part in parts] if options.explain else None,
        )


@dataclass(frozen=True, eq=False)
class DefectFit(PatchFit):
    """A good class, and others that differ from it in small places."""

    good: int
    bank: Bank
    known_defects: Finder
    tolerance: Tolerance
    weights: Gaussian  # see `odds`
    kinds: WholeImageFit | None  # tells several kinds of defect apart, by a closer look

    @classmethod
    def of(cls, fit_head: FitHead, workers: Workers, support: SupportSet, good: int) -> Self:
        scans = [Scan.of(example) for example in support.embeddings]
        is_good = support.classes == good
        good_scans = [scans[row] for row in np.flatnonzero(is_good)]
        bank, held_out = learn(workers, good_scans)
        defective = (scans[row] for row in np.flatnonzero(~is_good))
        defects = workers.map(partial(Inspection.of, workers, bank), defective)
        kind_of = np.unique_inverse(support.classes[~is_good]).inverse_indices

        background = Background.of([scan.patches for scan in good_scans])
        marks = np.stack([defect.mark() for defect in defects])
        known = background.finder(marks, kind_of)

        def unseen(row: int) -> float:
            """A defective example's score, had it not been one."""
            others = background.finder(np.delete(marks, row, axis=0), np.delete(kind_of, row))
            return defects[row].weighed(others).score

        passed = (Inspection(good_scans[row], distances) for row, distances in held_out.items())
        good_scores = [part.weighed(known).score for part in passed]
        tolerance = Tolerance.of(good_scores)
        weights = posterior(good_scores, workers.map(unseen, range(len(defects))))

        def look(defect: Inspection) -> Floats:
            box = defect.scan.region if defect.scan.is_boxed else defect.peak(tolerance)
            return workers.backbone.look(defect.scan, box)

        kinds, labels = None, [label for n, label in enumerate(support.labels) if n != good]
        if len(labels) > 1:
            looks = features_only(workers.map(look, defects))
            kinds = fit_head(SupportSet(labels, kind_of, looks, [None] * len(labels), False))
        head = fit_head(replace(support, embeddings=features_only(scan.whole for scan in scans)))
        return cls(head, good, bank, known, tolerance, weights, kinds)

    @property
    def findings(self) -> list[Finding]:
        """Whole images do look alike here, so only a picture with two labels is worth a warning."""
        return [finding for finding in self.head.findings if finding.code == "conflicting_labels"]

    def _answer(self, workers: Workers, scans: Sequence[Scan], options: Options) -> Answers:
        def inspect(scan: Scan) -> Inspection:
            return Inspection.of(workers, self.bank, scan).weighed(self.known_defects)

        def look(part: Inspection) -> Floats:
            return workers.backbone.look(part.scan, part.peak(self.tolerance))

        parts, whole = workers.map(inspect, scans), [scan.whole for scan in scans]
        kinds = self.kinds.read(np.stack(workers.map(look, parts)))[0] if self.kinds else None
        logits = DefectLogits(self.weights, np.array([p.score for p in parts]), self.good, kinds)
        return Answers(
            workers.sample(logits, self.head.support.weights, options),
            novelty=self.head.read(np.stack(whole))[1],
            similarities=self._similarities(whole),
            evidence=[part.evidence(self.tolerance) for part in parts] if options.explain else None,
        )
