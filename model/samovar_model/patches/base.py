"""What the fits that read patches share."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, cast

import numpy as np

from samovar_model.backbones import Embedder
from samovar_model.backbones.patches import PatchBackbone, Scan, features_only
from samovar_model.heads.algebra import unit
from samovar_model.heads.base import Floats, Logits
from samovar_model.heads.gaussian import Gaussian
from samovar_model.inference.fit import Answers, Finding, SupportSet
from samovar_model.inference.sampling import Predictive, predictive
from samovar_model.inference.whole_images import WholeImageFit
from samovar_model.inputs import Embedding
from samovar_model.results import Options

T = TypeVar("T")
U = TypeVar("U")

FitHead = Callable[[SupportSet], WholeImageFit]


@dataclass(frozen=True)
class Workers:
    """The embedder's, as one call sees them."""

    embedder: Embedder
    cancelled: threading.Event | None

    @property
    def backbone(self) -> PatchBackbone:
        return cast(PatchBackbone, self.embedder.backbone)

    def map(self, step: Callable[[T], U], items: Iterable[T]) -> list[U]:
        return self.embedder.run((partial(step, item) for item in items), self.cancelled)

    def sample(self, logits: Logits, weights: Gaussian, options: Options) -> Predictive:
        n_samples, seed = options.n_samples, options.seed
        return predictive(logits, weights, n_samples=n_samples, seed=seed, cancelled=self.cancelled)


@dataclass(frozen=True, eq=False)
class PatchFit(ABC):
    head: WholeImageFit  # of the examples' whole images, or of closer looks at them

    @property
    def findings(self) -> list[Finding]:
        return self.head.findings

    @property
    def descriptions(self) -> Floats:
        return self.head.descriptions

    def answer(
        self,
        embedder: Embedder,
        queries: Sequence[Embedding],
        options: Options,
        cancelled: threading.Event | None,
    ) -> Answers:
        return self._answer(Workers(embedder, cancelled), [Scan.of(q) for q in queries], options)

    @abstractmethod
    def _answer(self, workers: Workers, scans: Sequence[Scan], options: Options) -> Answers: ...

    def _ask_head(self, workers: Workers, features: Sequence[Floats], options: Options) -> Answers:
        return self.head.answer(
            workers.embedder, features_only(features), options, workers.cancelled
        )

    def _similarities(self, features: Sequence[Floats]) -> Floats:
        return np.asarray(unit(np.stack(features)) @ self.head.directions.T)
