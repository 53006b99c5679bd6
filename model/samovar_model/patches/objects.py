"""The fits for classes of things: boxed ones, which are searched for, and large ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from samovar_model.backbones.patches import PatchBackbone, Scan, features_only
from samovar_model.heads.algebra import log_softmax
from samovar_model.heads.base import Floats, Logits, Noise
from samovar_model.heads.gaussian import Array
from samovar_model.inference.fit import Answers, SupportSet
from samovar_model.inference.whole_images import WholeImageFit
from samovar_model.patches import maps
from samovar_model.patches.base import FitHead, PatchFit, Workers
from samovar_model.patches.finder import Background, Finder, mark
from samovar_model.results import Evidence, Options

_LOOKS = 3  # at most, for a query
_HEIGHT_BESIDE_COSINE = 0.5  # in judging which of them shows the object
_LOG_ODDS_PER_COSINE = 15  # likewise
_LOGITS_PER_HEIGHT = 2
_UNMARKED_HEIGHT = 0.5  # of a class that has no boxes to be found by
_MIDDLE = 0.25, 0.25, 0.75, 0.75


class _Search(NamedTuple):
    """A closer look at each of the P places in a query where the object may be."""

    features: Floats  # (P, D)
    votes: Floats  # (P, N), each class's greatest height there
    log_chances: Floats  # (P,), that it is there
    evidence: Evidence  # for the likeliest place

    @property
    def likeliest(self) -> Floats:
        return np.asarray(self.features[self.log_chances.argmax()])


@dataclass(frozen=True, eq=False)
class ObjectFit(PatchFit):
    """Find the object, look closer, and classify that."""

    finder: Finder
    marked: NDArray[np.intp]  # the classes that have boxes
    classifier: WholeImageFit  # of each example twice: as it was marked, and as it is found

    @classmethod
    def of(cls, fit_head: FitHead, workers: Workers, support: SupportSet) -> Self:
        scans = [Scan.of(example) for example in support.embeddings]
        boxed = [row for row, scan in enumerate(scans) if scan.is_boxed]
        finder = _finder(scans, boxed, support)

        def looks(scan: Scan) -> tuple[Floats, Floats]:
            """An example with no box is only found, so it may be of "none"."""
            box = maps.peak_box(finder.heights(scan.patches).max(-1), scan.surroundings)
            found = workers.backbone.look(scan, box)
            return scan.features if scan.is_boxed else found, found

        # A found box is never quite the drawn one. Seeing both, the head learns to ignore that.
        pairs = workers.map(looks, scans)
        once = replace(support, embeddings=features_only(first for first, _ in pairs))
        twice = replace(
            support, classes=support.classes.repeat(2), embeddings=features_only(chain(*pairs))
        )
        return cls(fit_head(once), finder, np.unique(support.classes[boxed]), fit_head(twice))

    def _answer(self, workers: Workers, scans: Sequence[Scan], options: Options) -> Answers:
        searches = workers.map(partial(self._search, workers.backbone), scans)
        logits, _ = self.classifier.read(np.concat([search.features for search in searches]))
        likeliest = [search.likeliest for search in searches]
        return Answers(
            workers.sample(_Mixture(logits, searches), self.classifier.support.weights, options),
            novelty=self.head.read(np.stack(likeliest))[1],
            similarities=self._similarities(likeliest),
            evidence=[search.evidence for search in searches] if options.explain else None,
        )

    def _search(self, backbone: PatchBackbone, scan: Scan) -> _Search:
        """A place is the likelier, the higher its peak and the more it is like an example."""
        by_class = self.finder.heights(scan.patches)
        places = maps.peaks(by_class.max(-1), scan.region, _LOOKS)
        if scan.is_boxed:  # its own box may fit the object better
            places.append((scan.region, places[0][1]))
        looks = np.stack([backbone.look(scan, box) for box, _ in places])
        tops = np.stack([by_class[maps.inside(box, by_class.shape)].max(0) for box, _ in places])
        votes = np.full((len(places), len(self.head.support.counts)), _UNMARKED_HEIGHT, np.float32)
        votes[:, self.marked] = tops

        cosines = self.head.head.describe(self.head.params, looks) @ self.descriptions.T
        likeness = cosines.max(1) + _HEIGHT_BESIDE_COSINE * tops.max(1)
        box, heights = places[likeness.argmax()]
        log_chances = log_softmax(_LOG_ODDS_PER_COSINE * likeness)
        return _Search(looks, votes, log_chances, maps.evidence(heights, box, scan.region))


@dataclass(frozen=True, eq=False)
class _Mixture:
    """A query's probabilities are its places', weighted by their chances."""

    logits: Logits  # of every search's places, end to end
    searches: Sequence[_Search]

    def draw(self, noise: Noise) -> Array:
        votes = np.concat([search.votes for search in self.searches])
        log_chances = np.concat([search.log_chances for search in self.searches])
        starts = np.cumsum([0, *(len(search.votes) for search in self.searches[:-1])])
        by_place = log_softmax(self.logits.draw(noise) + _LOGITS_PER_HEIGHT * votes)
        return np.logaddexp.reduceat(by_place + log_chances[:, None], starts, axis=1)  # (L, Q, N)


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
    """For what is in the boxes of these rows, or in the middle of those that have none."""
    marked = [(scans[r].patches, scans[r].region if scans[r].is_boxed else _MIDDLE) for r in rows]
    marks = [mark(grid, maps.coverage(box, grid.shape[1:3])) for grid, box in marked]
    background = Background.of([scan.patches for scan in scans])
    return background.finder(np.stack(marks), support.classes[rows])
