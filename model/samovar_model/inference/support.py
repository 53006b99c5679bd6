"""A support set's features, and all that a head makes of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from samovar_model.heads.algebra import held_out_cosines
from samovar_model.heads.base import Floats, Head, Params, Task, class_means
from samovar_model.heads.gaussian import Gaussian


@dataclass(frozen=True, eq=False)
class Support:
    classes: NDArray[np.intp]  # (S,), in rising order
    counts: Floats  # (N,)
    task: Task
    weights: Gaussian  # the prior over classifiers
    means: Floats  # (N, D), in the task's space
    held_out: Floats  # (S, N), see `held_out_cosines`
    descriptions: Floats  # (S, D), see `Head.describe`

    @classmethod
    def of(
        cls, head: Head, params: Params, features: Floats, classes: NDArray[np.intp]
    ) -> "Support":
        members = one_hot(classes)
        task = head.encode_task(params, features, members)
        embedded = task.embed(features)
        means, counts = class_means(embedded, members)
        held_out = held_out_cosines(embedded, members, whitened=head.whitens)
        del embedded  # one array of its size fewer at the peak
        weights, descriptions = task.infer(means, counts), head.describe(params, features)
        return cls(classes, counts, task, weights, means, held_out, descriptions)

    @property
    def starts(self) -> NDArray[np.intp]:
        """Each class's first image."""
        return np.searchsorted(self.classes, np.arange(len(self.counts)))


def one_hot(classes: NDArray[np.intp]) -> Floats:
    return np.eye(classes.max() + 1, dtype=np.float32)[classes]
