"""The fits for classes of things: boxed ones, which are searched for, and large ones."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from samovar_model.backbones import Embedder
from samovar_model.backbones.patches import Scan
from samovar_model.heads.base import Floats
from samovar_model.images.geometry import Box
from samovar_model.inference.fit import Answers, Finding, SupportSet
from samovar_model.inference.whole_images import WholeImageFit
from samovar_model.inputs import Embedding
from samovar_model.patches import maps
from samovar_model.patches.finder import Background, Finder, mark
from samovar_model.patches.inspection import FitHead
from samovar_model.patches.workers import Workers
from samovar_model.results import Options


@dataclass(frozen=True, eq=False)
class ObjectFit:
    """Find the object, look closer, and classify that."""

    looks: WholeImageFit
    finder: Finder

    @classmethod
    def of(cls, fit_head: FitHead, workers: Workers, support: SupportSet) -> Self:
        scans = [Scan.of(example) for example in support.embeddings]
        boxed = [row for row, scan in enumerate(scans) if scan.is_boxed]
        finder = _finder(scans, boxed, support)
        # An example with no box is seen as a query would be, so it may be a class of "none".
        boxes = [s.region if s.is_boxed else _find(finder, s)[1] for s in scans]
        return cls(fit_head(replace(support, embeddings=workers.look(scans, boxes))), finder)

    @property
    def findings(self) -> list[Finding]:
        return self.looks.findings

    @property
    def descriptions(self) -> Floats:
        return self.looks.descriptions

    def answer(
        self,
        embedder: Embedder,
        queries: Sequence[Embedding],
        options: Options,
        cancelled: threading.Event | None,
    ) -> Answers:
        workers, scans = Workers(embedder, cancelled), [Scan.of(query) for query in queries]
        found = workers.map(lambda scan: _find(self.finder, scan), scans)
        looks = workers.look(scans, [box for _, box in found])
        answers = self.looks.answer(embedder, looks, options, cancelled)
        if not options.explain:
            return answers
        evidence = [maps.evidence(*pair, s.region) for pair, s in zip(found, scans, strict=True)]
        return replace(answers, evidence=evidence)


@dataclass(frozen=True, eq=False)
class OrdinaryFit:
    """Classify whole images, as other models do. The evidence is what marks the answer's class."""

    whole: WholeImageFit
    finder: Finder

    @classmethod
    def of(cls, fit_head: FitHead, support: SupportSet) -> Self:
        scans = [Scan.of(example) for example in support.embeddings]
        return cls(fit_head(support), _finder(scans, list(range(len(scans))), support))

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
        answers = self.whole.answer(embedder, queries, options, cancelled)
        if not options.explain:
            return answers
        evidence = []
        for query, probabilities in zip(queries, answers.predictive.probabilities, strict=True):
            scan = Scan.of(query)
            heights = self.finder.heights(scan.patches)[..., probabilities.argmax()]
            evidence.append(
                maps.evidence(heights, maps.peak_box(heights, scan.region), scan.region)
            )
        return replace(answers, evidence=evidence)


def _finder(scans: Sequence[Scan], rows: list[int], support: SupportSet) -> Finder:
    """For what is in the boxes of these rows."""
    marked = (scans[row] for row in rows)
    marks = [mark(s.patches, maps.coverage(s.region, s.patches.shape[1:3])) for s in marked]
    background = Background.of([scan.patches for scan in scans])
    return background.finder(np.stack(marks), support.classes[rows])


def _find(finder: Finder, scan: Scan) -> tuple[Floats, Box]:
    heights = finder.heights(scan.patches).max(-1)
    return heights, maps.peak_box(heights, scan.region)
