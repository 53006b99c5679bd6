"""How unlike every class a query is: a small network over how it resembles the support set.

Training fits the network on episodes with strangers among the queries, so users need no negative
examples. It is shifted so that few known queries score above one half.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from samovar_model.heads.base import Floats, Params, unit
from samovar_model.heads.gaussian import Array
from samovar_model.inference.support import Support

N_SIGNALS = 12


@dataclass(frozen=True, eq=False)
class Signals:
    """What the network reads. Each is a cosine or a share, so none grows with the support set."""

    examples: Floats  # (S, D), see `Head.describe`
    classes: NDArray[np.intp]  # (S,)
    means: Floats  # (N, D), the direction of each class's mean description
    directions: Floats  # (N, D), the same in the task's space
    lengths: Floats  # (N,), of the mean descriptions
    counts: Floats  # (N,)
    context: Floats  # (4,), how alike the examples are: the yardstick for a query's likeness

    @classmethod
    def of(cls, support: Support) -> Self:
        counts = support.counts
        means = np.add.reduceat(support.descriptions, support.starts) / counts[:, None]
        lengths = np.linalg.vector_norm(means, axis=1) + 1e-6
        n_way, pairs = len(counts), counts * (counts - 1)
        between = np.square(means.sum(0)).sum() - np.square(lengths).sum()
        within = np.square(counts * lengths) - counts
        context = [
            between / max(n_way * (n_way - 1), 1),
            np.mean(within / np.maximum(pairs, 1)),
            np.mean(counts > 1),
            1 / n_way,
        ]
        return cls(
            support.descriptions,
            support.classes,
            means / lengths[:, None],
            unit(support.means),
            lengths,
            counts,
            np.array(context, np.float32),
        )

    def __call__(self, descriptions: Array, embedded: Array) -> Array:
        """Signals (Q, N_SIGNALS) of queries, from `Head.describe` and `Task.embed` of them."""
        xp = array_namespace(descriptions)
        to_means = descriptions @ self.means.mT  # (Q, N)
        to_examples = descriptions @ self.examples.mT  # (Q, S)
        in_task = unit(embedded) @ self.directions.mT  # (Q, N)
        best = xp.argmax(in_task, axis=1)
        columns = [
            xp.max(in_task, axis=1),
            xp.take_along_axis(to_means, best[:, None], axis=1)[:, 0],
            xp.max(xp.where(self.classes == best[:, None], to_examples, -1.0), axis=1),
            xp.max(to_means, axis=1),
            xp.max(to_examples, axis=1),
            xp.mean(to_means, axis=1),
            xp.take(self.lengths, best),
            1 / xp.take(self.counts, best),
        ]
        context = xp.ones_like(columns[0])[:, None] * self.context
        return xp.concat([xp.stack(columns, axis=1), context], axis=1)


def novelty_shapes(params: Params) -> dict[str, tuple[int, ...]]:
    """What the network's numbers must be, given the hidden units that these ones have."""
    hidden = np.size(params.get("novelty_out", 0))
    return {
        "novelty_in": (N_SIGNALS, hidden),
        "novelty_shift": (hidden,),
        "novelty_out": (hidden,),
        "novelty_skip": (N_SIGNALS,),
        "novelty_bias": (1,),
    }


def novelty_logit(params: Params, signals: Array) -> Array:
    """The network, on NumPy arrays or torch tensors: (Q, N_SIGNALS) to (Q,)."""
    hidden = array_namespace(signals).tanh(signals @ params["novelty_in"] + params["novelty_shift"])
    linear = signals @ params["novelty_skip"]
    return hidden @ params["novelty_out"] + linear + params["novelty_bias"]


def novelty(params: Params, signals: Array) -> Array:
    """From 0 to 1. A gentle sigmoid, so that thresholds other than one half are of use."""
    xp = array_namespace(signals)
    return (1 + xp.tanh(xp.astype(novelty_logit(params, signals), xp.float64) / 4)) / 2
