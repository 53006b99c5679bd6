"""The fits for parts that should all look alike: good examples alone, or with defective ones."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from samovar_model.backbones import Embedder
from samovar_model.backbones.patches import Patches, Scan, features_only
from samovar_model.heads.base import Floats
from samovar_model.heads.gaussian import Gaussian
from samovar_model.images.geometry import Box
from samovar_model.inference.fit import Answers, Finding, SupportSet
from samovar_model.inference.sampling import predictive
from samovar_model.inference.whole_images import WholeImageFit
from samovar_model.inputs import Embedding
from samovar_model.patches import maps
from samovar_model.patches.bank import Bank
from samovar_model.patches.finder import Background, Finder, mark
from samovar_model.patches.good import Tolerance, learn, score
from samovar_model.patches.odds import DefectLogits, posterior
from samovar_model.patches.workers import Workers
from samovar_model.results import Evidence, Options

FitHead = Callable[[SupportSet], WholeImageFit]

_RESEMBLANCE = 0.4  # a patch just like the known defects counts as this much stranger


@dataclass(frozen=True, eq=False)
class GoodOnlyFit:
    """One class. A query's novelty says whether any small part of it is unlike the examples."""

    whole: WholeImageFit
    bank: Bank
    tolerance: Tolerance

    @classmethod
    def of(cls, fit_head: FitHead, workers: Workers, support: SupportSet) -> Self:
        bank, held_out = learn(workers, [Scan.of(example) for example in support.embeddings])
        return cls(fit_head(support), bank, Tolerance.of([score(map) for map in held_out]))

    @property
    def findings(self) -> list[Finding]:
        return self.whole.findings

    @property
    def descriptions(self) -> Floats:
        return self.whole.descriptions

    def answer(
        self,
        embedder: Embedder,
        queries: Sequence[Embedding],
        options: Options,
        cancelled: threading.Event | None,
    ) -> Answers:
        workers, scans = Workers(embedder, cancelled), [Scan.of(query) for query in queries]
        found = workers.map(
            partial(self.bank.distances, workers.backbone), [s.patches for s in scans]
        )
        novelty = [
            self.tolerance.novelty(score(map, s.region))
            for map, s in zip(found, scans, strict=True)
        ]
        return replace(
            self.whole.answer(embedder, _whole(scans), options, cancelled),
            novelty=np.array(novelty),
            evidence=_evidence(self.tolerance, found, scans) if options.explain else None,
        )


@dataclass(frozen=True, eq=False)
class DefectFit:
    """A good class, and others that differ from it in small places."""

    whole: WholeImageFit
    good: int
    bank: Bank
    finder: Finder  # of the known defects
    tolerance: Tolerance
    weights: Gaussian  # see `odds`
    kinds: WholeImageFit | None  # tells several kinds of defect apart, by a closer look

    @classmethod
    def of(cls, fit_head: FitHead, workers: Workers, support: SupportSet, good: int) -> Self:
        scans, is_good = (
            [Scan.of(example) for example in support.embeddings],
            support.classes == good,
        )
        goods = [scans[row] for row in np.flatnonzero(is_good)]
        defects = [scans[row] for row in np.flatnonzero(~is_good)]
        classes = support.classes[~is_good] - (support.classes[~is_good] > good)

        bank, held_out = learn(workers, goods)
        found = workers.map(partial(bank.distances, workers.backbone), [d.patches for d in defects])
        background = Background.of([scan.patches for scan in goods])
        marks = np.stack(
            [
                mark(d.patches, maps.highest(m, d.region))
                for d, m in zip(defects, found, strict=True)
            ]
        )
        finder = background.finder(marks, classes)

        def unseen(row: int) -> float:
            """A defective example's score, had it not been one."""
            others = background.finder(np.delete(marks, row, axis=0), np.delete(classes, row))
            return score(_weighed(found[row], others, defects[row].patches))

        good_scores = [
            score(_weighed(m, finder, g.patches)) for m, g in zip(held_out, goods, strict=False)
        ]
        tolerance = Tolerance.of(good_scores)
        weights = posterior(good_scores, workers.map(unseen, range(len(defects))))

        kinds = None
        if classes.max() > 0:
            boxes = [
                scan.region if scan.is_boxed else _peak(tolerance, distances, scan)
                for scan, distances in zip(defects, found, strict=True)
            ]
            labels = [label for number, label in enumerate(support.labels) if number != good]
            looks = workers.look(defects, boxes)
            kinds = fit_head(SupportSet(labels, classes, looks, [None] * len(labels), False))
        whole = fit_head(replace(support, embeddings=_whole(scans)))
        return cls(whole, good, bank, finder, tolerance, weights, kinds)

    @property
    def findings(self) -> list[Finding]:
        """Whole images do look alike here, so only a picture with two labels is worth a warning."""
        return [finding for finding in self.whole.findings if finding.code == "conflicting_labels"]

    @property
    def descriptions(self) -> Floats:
        return self.whole.descriptions

    def answer(
        self,
        embedder: Embedder,
        queries: Sequence[Embedding],
        options: Options,
        cancelled: threading.Event | None,
    ) -> Answers:
        workers, scans = Workers(embedder, cancelled), [Scan.of(query) for query in queries]

        def search(scan: Scan) -> Floats:
            distances = self.bank.distances(workers.backbone, scan.patches)
            return _weighed(distances, self.finder, scan.patches)

        found = workers.map(search, scans)
        scores = np.array([score(map, scan.region) for map, scan in zip(found, scans, strict=True)])
        kinds = None
        if self.kinds:
            boxes = [_peak(self.tolerance, *pair) for pair in zip(found, scans, strict=True)]
            kinds, _ = self.kinds.read(embedder.features(workers.look(scans, boxes)))
        result = predictive(
            DefectLogits(self.weights, scores, self.good, kinds),
            self.kinds.support.weights if self.kinds else self.weights,
            n_samples=options.n_samples,
            seed=options.seed,
            cancelled=cancelled,
        )
        return replace(
            self.whole.answer(
                embedder, _whole(scans), options.model_copy(update={"n_samples": 1}), cancelled
            ),
            predictive=result,
            evidence=_evidence(self.tolerance, found, scans) if options.explain else None,
        )


def _weighed(distances: Floats, finder: Finder, grid: Patches) -> Floats:
    return distances * (1 + _RESEMBLANCE * finder.heights(grid).max(-1, initial=0))


def _whole(scans: Sequence[Scan]) -> list[Embedding]:
    return [features_only(scan.whole) for scan in scans]


def _peak(tolerance: Tolerance, distances: Floats, scan: Scan) -> Box:
    return maps.peak_box(tolerance.heights(distances), scan.region)


def _evidence(
    tolerance: Tolerance, found: Sequence[Floats], scans: Sequence[Scan]
) -> list[Evidence]:
    return [
        maps.evidence(tolerance.heights(distances), _peak(tolerance, distances, scan), scan.region)
        for distances, scan in zip(found, scans, strict=True)
    ]
