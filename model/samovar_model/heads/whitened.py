"""The head of the shipped models. docs/method.md gives the reason for each step.

Features are V views of equal width d, end to end. The learned numbers are few and independent of
d, because anything larger learns the training domains instead of the task.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from array_api_compat import array_namespace
from pydantic import PositiveInt

from samovar_model.heads.algebra import Whitener, held_out_cosines, whitener
from samovar_model.heads.base import Floats, GaussianLogits, Head, Params, class_means, unit
from samovar_model.heads.gaussian import Array, Gaussian

_FLOOR = 1e-3  # under every scatter, which one shot or identical images would make zero
_USUAL_VARIANCE = 0.6  # of unit views over a support set
_LOG_VAR_RANGE = (-8.0, 6.0)
_MOST_SHOTS = 30  # a little past training's episodes; g does not extrapolate further


class WhitenedHead(Head):
    kind: Literal["whitened"] = "whitened"
    n_views: PositiveInt
    prior_rank: PositiveInt = 128  # directions of each view that the covariance prior damps

    whitens: ClassVar[bool] = True

    def initial_params(self, n_features: int, rng: np.random.Generator) -> dict[str, Floats]:
        width, remainder = divmod(n_features, self.n_views)
        if remainder:
            raise ValueError(f"{n_features} features are not {self.n_views} views of one width")
        params = {
            "fixed_mean": np.zeros((self.n_views, width)),
            "fixed_nuisance": np.zeros((self.n_views, width, min(self.prior_rank, width))),
            "view_logits": np.zeros((2, self.n_views)),
            "view_slopes": np.array([1.0, 1.5, 0.5]),
            "whitening": np.array([-1.2, -2.0, 2.0]),
            "stretch": np.array([0.3]),
            "g_scale": np.array([[2.6], [0], [0], [0], [0]]),
            "g_class_scale": np.zeros((3, 1)),
            "g_bias": np.zeros((3, 1)),
            "g_log_var": np.zeros((5, 1)),
        }
        return {name: value.astype(np.float32) for name, value in params.items()}

    def describe(self, params: Params, features: Array) -> Array:
        xp = array_namespace(features)
        return _join(_views(params, features), _softmax(xp.sum(params["view_logits"], axis=0)))

    def encode_task(self, params: Params, support: Array, members: Array) -> "WhitenedTask":
        xp = array_namespace(support)
        views = _views(params, support)  # (…, V, S, d)
        view_weights, variance = _weigh_views(params, views, members)
        log_ridge, log_between, centring = params["whitening"][:, None, None]

        x = _join(views, view_weights)  # (…, S, D)
        means, counts = class_means(x, members)
        middle = xp.mean(means, axis=-2, keepdims=True)
        # Rows whose scatter is the within-class scatter, plus a little of the class means'.
        between = xp.exp(log_between / 2) * (means - middle) / xp.sqrt(counts)[..., None]
        ridge = xp.exp(log_ridge) * variance[..., None]
        whiten = whitener(x - members @ (means - between), ridge)
        # Not quite all of the middle goes, or two classes would always be opposites.
        centre = middle / (1 + xp.exp(-centring))
        stretch = params["stretch"] * _singleness(counts)[..., None]
        evidence = _evidence(whiten(x - centre), members, variance)
        return WhitenedTask(params, view_weights, centre, whiten, ridge, stretch, *evidence)


@dataclass(frozen=True, eq=False)
class WhitenedTask:
    params: Params
    view_weights: Array  # (…, V)
    centre: Array  # (…, 1, D)
    whiten: Whitener
    ridge: Array  # (…, 1, 1)
    stretch: Array  # (…, 1, 1), the power of a query's squared length that `inputs` keeps
    cohesion: Array  # (…, N, 1), how much better than the others a class's examples find it
    clues: Array  # (…, 1, 5), how hard the support set shows the task to be

    def embed(self, features: Array) -> Array:
        return self.whiten(_join(_views(self.params, features), self.view_weights) - self.centre)

    def infer(self, means: Array, counts: Array) -> Gaussian:
        """Weights point along the class mean, with a bias as their last entry: (…, N, D + 1)."""
        xp = array_namespace(means)
        n = counts[..., None]
        of_class = xp.concat(
            [1 / n, xp.log(xp.clip(n, max=_MOST_SHOTS)) / 2, self.cohesion], axis=-1
        )
        scale = xp.exp(
            of_class @ self.params["g_class_scale"] + self.clues @ self.params["g_scale"]
        )
        bias = 3 * of_class @ self.params["g_bias"]
        # The fall with n is built in. Left to learn it, the KL term would hold the variance level.
        log_var = self.clues @ self.params["g_log_var"] - xp.log(n) / 2
        mean = xp.concat([scale * unit(means), bias], axis=-1)
        return Gaussian(mean, xp.clip(log_var, *_LOG_VAR_RANGE))

    def inputs(self, queries: Array) -> Array:
        """What the weights multiply, (…, Q, D + 1): a query's direction, and 1 for the bias.

        At one shot it keeps some of its length, since a query that lies in the middle of the
        examples is a sign that the classes overlap.
        """
        xp = array_namespace(queries)
        squared = xp.vecdot(queries, queries)[..., None] * self.ridge  # as before whitening
        length = xp.clip(squared / _USUAL_VARIANCE, min=0.01) ** self.stretch
        return xp.concat([length * unit(queries), xp.ones_like(length)], axis=-1)

    def logits(self, weights: Gaussian, queries: Array) -> GaussianLogits:
        xp, x = array_namespace(queries), self.inputs(queries)
        variance = xp.vecdot(x, x)[..., None] * weights.var.mT  # (…, Q, N)
        return GaussianLogits(x @ weights.mean.mT, xp.sqrt(variance))


def _views(params: Params, features: Array) -> Array:
    """Damp what varies within classes in any domain: (…, Q, D) to unit views (…, V, Q, d)."""
    xp = array_namespace(features)
    views = xp.reshape(features, (*features.shape[:-1], *params["fixed_mean"].shape))
    views = xp.moveaxis(views - params["fixed_mean"], -2, -3)
    nuisance = params["fixed_nuisance"]  # (V, d, rank)
    return unit(views - views @ nuisance @ nuisance.mT)


def _weigh_views(params: Params, views: Array, members: Array) -> tuple[Array, Array]:
    """Favour views that vary over this support set, and more between classes than within.

    Returns their weights (…, V), and the variance (…, 1) of the views so weighted.
    """
    xp = array_namespace(views)
    n_support, n_way = members.shape[-2:]
    means, counts = class_means(views, members[..., None, :, :])
    # Views have unit length, so a scatter is the count less the squared lengths of the means.
    centre = xp.mean(views, axis=-2)
    scatter = n_support * (1 - xp.vecdot(centre, centre))
    total = xp.clip(scatter, min=0) / max(n_support - 1, 1) + _FLOOR  # (…, V)
    scatter = n_support - xp.sum(counts * xp.vecdot(means, means), axis=-1)
    within = (xp.clip(scatter, min=0) + total) / (n_support - n_way + 1)

    trust = (n_support - n_way) / (n_support - n_way + 8)  # in `within`: none at one shot
    base, slopes = params["view_logits"], 3 * params["view_slopes"]
    weights = _softmax(
        base[0]
        + slopes[0] * xp.log(total)
        + trust * (base[1] + slopes[1] * xp.log(total / within) + slopes[2] * xp.log(total))
    )
    return weights, xp.sum(weights * total, axis=-1, keepdims=True)


def _evidence(embedded: Array, members: Array, variance: Array) -> tuple[Array, Array]:
    """Cross-validate on the support set, so that g can be as sure as this task deserves.

    The constant factors only bring the clues to a like size, for the optimiser's sake.
    """
    xp = array_namespace(embedded)
    counts = xp.sum(members, axis=-2)  # (…, N)
    cosines = held_out_cosines(embedded, members, whitened=True)
    own = xp.sum(cosines * members, axis=-1)  # (…, S)
    rival = xp.max(cosines - 3 * members, axis=-1)
    testable = xp.astype(xp.vecdot(members, counts[..., None, :]) > 1, own.dtype)

    def mean(values: Array) -> Array:
        """Over the images that have a classmate, and shrunk to 0 where they are few."""
        weight = xp.sum(testable, axis=-1, keepdims=True) + 3
        return xp.sum(values * testable, axis=-1, keepdims=True) / weight

    by_class = xp.sum(((own - mean(own)) * testable)[..., None] * members, axis=-2) / (counts + 2)
    clues = [
        xp.ones_like(variance),
        2 * mean(own),
        mean(xp.tanh(6 * (own - rival))),
        xp.full_like(variance, 4 / members.shape[-1] - 0.8),  # 0 at five classes
        # With nothing to cross-validate, the only sign of a hard task is that all looks alike.
        _singleness(counts) * xp.log(xp.clip(variance, min=0.1) / _USUAL_VARIANCE),
    ]
    return 3 * by_class[..., None], xp.stack(clues, axis=-1)


def _singleness(counts: Array) -> Array:
    """1 where every class has one example, and soon 0 as they get more: (…, 1)."""
    return array_namespace(counts).mean(counts**-2, axis=-1, keepdims=True)


def _join(views: Array, weights: Array) -> Array:
    """Unit views (…, V, Q, d) to unit vectors (…, Q, D), whose cosine averages theirs."""
    xp = array_namespace(views)
    weighted = xp.moveaxis(views * xp.sqrt(weights + 1e-12)[..., None, None], -3, -2)
    return xp.reshape(weighted, (*weighted.shape[:-2], -1))


def _softmax(logits: Array) -> Array:
    xp = array_namespace(logits)
    weights = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
    return weights / xp.sum(weights, axis=-1, keepdims=True)
