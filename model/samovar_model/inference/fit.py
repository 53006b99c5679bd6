"""What a way of fitting takes and gives. It speaks of classes and examples by their numbers."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from samovar_model.backbones import Embedder
from samovar_model.heads.base import Floats
from samovar_model.inference.sampling import Doubles, Predictive
from samovar_model.inputs import Embedding
from samovar_model.results import Evidence, Options


@dataclass(frozen=True, eq=False)
class SupportSet:
    """In an order of its own and without repeats, so that neither can change an answer."""

    labels: list[str]  # (N,)
    classes: NDArray[np.intp]  # (S,), in rising order; only a model that reads text skips any
    embeddings: list[Embedding]  # (S,)
    descriptions: list[str | None]  # (N,)
    use_names: bool  # never true for a model that reads no text

    @property
    def texts(self) -> list[str]:
        """What a model that reads text is told of each class, (N,)."""
        pairs = zip(self.labels, self.descriptions, strict=True)
        return [f"{label}, {description}" if description else label for label, description in pairs]


class Finding(NamedTuple):
    """A reason why a support set will disappoint."""

    code: str
    message: str
    rows: Sequence[int]  # of the `SupportSet`


@dataclass(frozen=True, eq=False)
class Answers:
    predictive: Predictive
    novelty: Doubles  # (Q,), from 0 to 1
    similarities: Floats  # (Q, S), cosines to the examples
    evidence: list[Evidence] | None = None


class Fit(Protocol):
    """A support set made ready to answer. It is named arrays, so it can be sized and pickled."""

    @property
    def findings(self) -> list[Finding]: ...

    @property
    def descriptions(self) -> Floats:
        """The examples (S, D), as `Model.describe` gives them."""

    def answer(
        self,
        embedder: Embedder,
        queries: Sequence[Embedding],
        options: Options,
        cancelled: threading.Event | None,
    ) -> Answers:
        """Answer a few queries, each as if it were alone."""
