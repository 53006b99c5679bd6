"""How unlike every class a query is: a small network over how it resembles the support set.

Training fits the network on episodes with strangers among the queries, so users need no negative
examples. It is shifted so that few known queries score above one half.
"""

import numpy as np
from array_api_compat import array_namespace

from samovar_model.heads.base import Floats, Params, unit
from samovar_model.heads.gaussian import Array
from samovar_model.inference.support import Support

N_SIGNALS = 12


class Signals:
    """What the network reads. Each is a cosine or a share, so none grows with the support set."""

    def __init__(self, support: Support) -> None:
        self._support = support
        self._directions = unit(support.means)
        counts = support.counts
        self._means = np.add.reduceat(support.descriptions, support.starts) / counts[:, None]
        self._lengths = np.linalg.vector_norm(self._means, axis=1) + 1e-6

        # How alike the examples are among themselves: the yardstick for a query's likeness.
        n_way, pairs = len(counts), counts * (counts - 1)
        between = np.square(self._means.sum(0)).sum() - np.square(self._lengths).sum()
        within = np.square(counts * self._lengths) - counts
        self._context = [
            between / max(n_way * (n_way - 1), 1),
            np.mean(within / np.maximum(pairs, 1)),
            np.mean(counts > 1),
            1 / n_way,
        ]

    def __call__(self, descriptions: Floats, embedded: Floats) -> Floats:
        """Signals (Q, N_SIGNALS) of queries, from `Head.describe` and `Task.embed` of them."""
        support = self._support
        to_means = descriptions @ self._means.T / self._lengths  # (Q, N)
        to_examples = descriptions @ support.descriptions.T  # (Q, S)
        nearest = np.maximum.reduceat(to_examples, support.starts, axis=1)  # (Q, N)
        in_task = unit(embedded) @ self._directions.T  # (Q, N)
        best = in_task.argmax(1)
        rows = np.arange(len(best))
        columns = [
            in_task[rows, best],
            to_means[rows, best],
            nearest[rows, best],
            to_means.max(1),
            nearest.max(1),
            to_means.mean(1),
            self._lengths[best],
            1 / support.counts[best],
            *self._context,
        ]
        return np.stack(np.broadcast_arrays(*columns), axis=1, dtype=np.float32)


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


def novelty(params: Params, signals: Floats) -> Array:
    """From 0 to 1. A gentle sigmoid, so that thresholds other than one half are of use."""
    return (1 + np.tanh(novelty_logit(params, signals).astype(np.float64) / 4)) / 2
