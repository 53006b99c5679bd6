"""The head of the shipped models. docs/background/method.md gives the reason for each step.

A class's weights have three parts: one along the mean of its examples, one along its name, and a
bias. The learned numbers that set their sizes are few and independent of the features' width,
because anything larger learns the training domains instead of the task.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from array_api_compat import array_namespace, device
from pydantic import Field, PositiveInt

from samovar_model.heads.algebra import log_softmax, softmax, unit
from samovar_model.heads.base import Floats, GaussianLogits, Params
from samovar_model.heads.clues import Clues, weigh
from samovar_model.heads.gaussian import Array, Gaussian
from samovar_model.heads.names import Names, initial_name_params
from samovar_model.heads.space import Space, SpaceHead

_LOG_VAR_RANGE = (-8.0, 6.0)
_NAME_AS_EXAMPLES = 0.25  # what a name alone is worth, for the variance
_LOG_SHARPNESSES = np.linspace(-1.2, 1.2, 13).tolist()  # that the support set chooses among
_SHARPNESS_STD = 0.3  # of the prior over those
_MOST_VOTES = 300  # beyond so many examples the choice would be finer than their grid


class CalibratedHead(SpaceHead):
    kind: Literal["calibrated"] = "calibrated"
    view_widths: tuple[PositiveInt, ...] = Field(min_length=1)
    prior_rank: PositiveInt = 128  # directions of each view that the covariance prior damps
    names: bool = False  # the last view shares its space with the backbone's texts

    @property
    def reads_names(self) -> bool:
        return self.names

    def widths(self, n_features: int) -> tuple[int, ...]:
        if n_features != sum(self.view_widths):
            raise ValueError(f"{n_features} features are not views of widths {self.view_widths}")
        return self.view_widths

    def initial_params(self, n_features: int, rng: np.random.Generator) -> dict[str, Floats]:
        params = self._initial_space(n_features, self.prior_rank) | {
            "g_scale": np.array([2.5, 0.1, 0.2, -0.5, 0.1, 0, 0, 0]),
            "g_bias": np.array([0.8, 0.3, -0.3, 0.2]),
            "g_log_var": np.array([-0.4, 0.2, 0.5, -0.2, 0]),
            "g_votes": np.array([-0.3, 1.0, -0.1]),
        }
        if self.names:
            params |= initial_name_params()
        return {name: value.astype(np.float32) for name, value in params.items()}

    def held_out(self, embedded: Array, members: Array) -> Array:
        return super().held_out(embedded[..., : sum(self.view_widths)], members)

    def encode_task(
        self, params: Params, support: Array, members: Array, names: Array | None = None
    ) -> "CalibratedTask":
        xp = array_namespace(support)
        space, embedded = self._fit_space(params, support, members)
        held_out = self.held_out(embedded, members)  # (…, S, N)
        clues = Clues.of(space, held_out, members)
        task = CalibratedTask(params, space, clues, None, xp.ones_like(space.ridge))
        if names is not None:
            images = support[..., -names.shape[-1] :]
            task = replace(task, names=Names.of(params, names, images, members, clues))

        # The logits that each example would get as a query, were its class one example smaller.
        counts = xp.sum(members, axis=-2, keepdims=True)
        sizes = task.sizes(counts - members * xp.astype(counts > 1, members.dtype))
        logits = sizes.examples * space.length(embedded) * held_out + sizes.bias
        if task.names:
            logits = logits + (images - task.names.centre) @ task.names.weights.mT
        return replace(task, sharpness=choose_sharpness(params, logits, members))


class Sizes(NamedTuple):
    """Of the parts of each class's weights that follow its number of examples."""

    examples: Array
    bias: Array


@dataclass(frozen=True, eq=False)
class CalibratedTask:
    params: Params
    space: Space
    clues: Clues
    names: Names | None
    sharpness: Array  # (…, 1, 1), the support set's own correction to every logit

    def embed(self, features: Array) -> Array:
        """(…, Q, D), or with names (…, Q, D + T): the view that they speak of follows as it is."""
        xp, embedded = array_namespace(features), self.space.embed(features)
        if self.names is None:
            return embedded
        centre = self.names.centre
        return xp.concat([embedded, features[..., -centre.shape[-1] :] - centre], axis=-1)

    def sizes(self, counts: Array) -> Sizes:
        """For classes of so many examples (…, N): log-linear in the clues."""
        xp, params, clues = array_namespace(counts), self.params, self.clues
        n = xp.clip(counts, min=1)
        of_class = 1 / n, n**-0.5, clues.cohesion
        of_task = 1, clues.likeness, clues.margin, clues.fewness, clues.spread
        log_scale = weigh(params["g_scale"], *of_task, *of_class)
        bias = 3 * weigh(params["g_bias"], *of_class, clues.rarity * clues.margin)
        if self.names is None:
            return Sizes(xp.exp(log_scale), bias)
        discount = xp.exp(self.names.discount(params))
        return Sizes(
            discount * xp.exp(log_scale),
            xp.where(counts > 0, discount * bias, self.names.bias(params, clues)),
        )

    def infer(self, means: Array, counts: Array) -> Gaussian:
        xp, clues = array_namespace(means), self.clues
        sizes = self.sizes(counts[..., None, :])
        parts = [sizes.examples.mT * unit(means[..., : self._width])]
        if self.names:
            parts.append(self.names.weights)
        mean = self.sharpness * xp.concat([*parts, sizes.bias.mT], axis=-1)
        # The fall with n is built in. Left to learn it, the KL term would hold the variance level.
        of_task = 1, clues.likeness, clues.margin, clues.fewness, clues.spread
        n = xp.clip(counts[..., None], min=_NAME_AS_EXAMPLES)
        log_var = weigh(self.params["g_log_var"], *of_task) - xp.log(n) / 2
        return Gaussian(mean, xp.clip(log_var, *_LOG_VAR_RANGE))

    def inputs(self, queries: Array) -> Array:
        """What the weights multiply: a query's direction, the names' view, and 1 for the bias."""
        xp, whitened = array_namespace(queries), queries[..., : self._width]
        length = self.space.length(whitened)
        parts = [length * unit(whitened)]
        if self.names:
            parts.append(queries[..., self._width :])
        return xp.concat([*parts, xp.ones_like(length)], axis=-1)

    def logits(self, weights: Gaussian, queries: Array) -> GaussianLogits:
        return GaussianLogits.of(weights, self.inputs(queries))

    @property
    def _width(self) -> int:
        return sum(self.space.views.widths)


def choose_sharpness(params: Params, logits: Array, members: Array) -> Array:
    """Temperature scaling (Guo et al., 2017) on held-out logits (…, S, N), with a prior at 1.

    So few examples leave g as it was trained, and many set it right at sizes that it never saw.
    """
    xp = array_namespace(logits)
    log_weight, log_patience, offset = params["g_votes"]
    counts = xp.sum(members, axis=-2, keepdims=True)
    classmates = xp.vecdot(members, counts) - 1  # (…, S)
    # An example of a small class says less: held out, it leaves its class much changed.
    votes = classmates / (classmates + 1 + xp.exp(log_patience))
    votes = votes * xp.exp(log_weight) / (1 + xp.sum(votes, axis=-1, keepdims=True) / _MOST_VOTES)
    logits = xp.where(counts > 0, logits, -1e4)  # no example can speak for a class without any

    grid = xp.asarray(_LOG_SHARPNESSES, dtype=logits.dtype, device=device(logits))
    fits = [
        xp.vecdot(votes, xp.vecdot(members, log_softmax(xp.exp(step + offset) * logits)))
        for step in _LOG_SHARPNESSES
    ]
    posterior = softmax(xp.stack(fits, axis=-1) - (grid / _SHARPNESS_STD) ** 2 / 2)
    return xp.exp(posterior @ grid)[..., None, None]
