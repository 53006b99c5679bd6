"""What every head offers, to training (torch) and serving (NumPy) alike.

Shapes, here and everywhere: N classes, S support images, Q queries, D features, L draws.
A leading … stands for the episodes of a training step; serving has none.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol, TypeAlias

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from samovar_model.heads.gaussian import Array, Gaussian

Floats: TypeAlias = NDArray[np.float32]
Params: TypeAlias = Mapping[str, Array]

# Given a shape, returns L standard normal draws of it. No shape has a Q axis longer than 1:
# all queries meet the same L classifiers, so that none depends on the others.
Noise: TypeAlias = Callable[[tuple[int, ...]], Array]


class Logits(Protocol):
    """The distribution of some queries' logits, with all that the draws share computed once."""

    def draw(self, noise: Noise) -> Array:
        """(L, …, Q, N)"""


@dataclass(frozen=True, eq=False)
class GaussianLogits:
    """A logit that is linear in Gaussian weights is Gaussian too, so it is drawn directly."""

    mean: Array  # (…, Q, N)
    std: Array  # (…, Q, N)

    def draw(self, noise: Noise) -> Array:
        return self.mean + self.std * noise((*self.mean.shape[:-2], 1, self.mean.shape[-1]))


class Task(Protocol):
    """A head as one support set shapes it: named arrays, never shaped by a query."""

    def embed(self, features: Array) -> Array:
        """Map features (…, Q, D) into the space that the classifier weights live in."""

    def infer(self, means: Array, counts: Array) -> Gaussian:
        """The inference network g: embedded class means (…, N, D) and sizes (…, N) to weights."""

    def logits(self, weights: Gaussian, queries: Array) -> Logits:
        """Score embedded queries (…, Q, D) under the distribution of the weights."""


class Head(BaseModel, ABC):
    """A head's settings and mathematics. Its learned numbers are passed in, never held."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    whitens: ClassVar[bool] = False  # whether its tasks embed by the within-class scatter

    @abstractmethod
    def initial_params(self, n_features: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Untrained parameters. Their names have no dots, which torch would refuse."""

    def shapes(self, n_features: int) -> dict[str, tuple[int, ...]]:
        params = self.initial_params(n_features, np.random.default_rng(0))
        return {name: value.shape for name, value in params.items()}

    @abstractmethod
    def encode_task(self, params: Params, support: Array, members: Array) -> Task:
        """Shape the head to support features (…, S, D) with one-hot labels (…, S, N)."""

    def describe(self, params: Params, features: Array) -> Array:
        """Unit vectors (…, Q, D) whose cosine says how alike two images are, in any task."""
        return unit(features)


def class_means(features: Array, members: Array) -> tuple[Array, Array]:
    """Each class's mean (…, N, D) and size (…, N), from one-hot labels (…, S, N)."""
    counts = array_namespace(members).sum(members, axis=-2)
    return members.mT @ features / counts[..., None], counts


def unit(vectors: Array) -> Array:
    """Scale to length 1 along the last axis. A zero vector stays zero, with a finite gradient."""
    xp = array_namespace(vectors)
    return vectors / xp.sqrt(xp.sum(vectors**2, axis=-1, keepdims=True) + 1e-12)
