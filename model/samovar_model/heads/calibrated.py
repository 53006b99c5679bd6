"""The head of the shipped models. docs/background/method.md gives the reason for each step.

A class's weights have three parts: one along the mean of its examples, one along its name, and a
bias. The learned numbers that set their sizes are few and independent of the features' width,
because anything larger learns the training domains instead of the task.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from array_api_compat import array_namespace
from pydantic import Field, PositiveInt

from samovar_model.heads.algebra import class_means, unit
from samovar_model.heads.base import Floats, GaussianLogits, Params
from samovar_model.heads.clues import Clues, weigh
from samovar_model.heads.gaussian import Array, Gaussian
from samovar_model.heads.names import Names, initial_name_params
from samovar_model.heads.space import Space, SpaceHead
from samovar_model.heads.votes import Factors, choose_factors

_LOG_VAR_RANGE = (-8.0, 6.0)
_NAME_AS_EXAMPLES = 0.25  # what a name alone is worth, for the variance
_BLUR = 0.5  # averaging over draws flattens logits by about √(1 + this · their variance)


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
            "g_scale": np.array([2.4, 0, 0.3, -0.5, 0.1, 0, 0, -0.1]),
            "g_bias": np.array([0.8, 0.3, -0.3, 0.2]),
            "g_log_var": np.array([-0.4, 0.2, 0.5, -0.2, 0]),
            "g_closeness": np.array([0.5]),
            "g_votes": np.array([-0.3, 1.0]),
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
        directions, one = unit(class_means(embedded, members)[0]), xp.ones_like(space.ridge)
        task = CalibratedTask(params, space, directions, clues, None, Factors(one, one))
        if names is not None:
            images = support[..., -names.shape[-1] :]
            task = replace(task, names=Names.of(params, names, images, members, clues))
        logits = task.held_out_logits(support, embedded, held_out, members)
        return replace(task, factors=choose_factors(params, members, *logits))


class Sizes(NamedTuple):
    """Of the parts of each class's weights that follow its number of examples."""

    examples: Array
    bias: Array


@dataclass(frozen=True, eq=False)
class CalibratedTask:
    params: Params
    space: Space
    directions: Array  # (…, N, D), of the classes' means
    clues: Clues
    names: Names | None
    factors: Factors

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
        xp = array_namespace(means)
        sizes = self.sizes(counts[..., None, :])
        parts = [sizes.examples.mT * unit(means[..., : self._width])]
        if self.names:
            parts.append(self.factors.names * self.names.weights)
        mean = self.factors.sharpness * xp.concat([*parts, sizes.bias.mT], axis=-1)
        return Gaussian(mean, self.log_var(counts[..., None]))

    def log_var(self, counts: Array) -> Array:
        """The fall with n is built in. Left to learn it, the KL term would hold it level."""
        xp, clues = array_namespace(counts), self.clues
        of_task = 1, clues.likeness, clues.margin, clues.fewness, clues.spread
        n = xp.clip(counts, min=_NAME_AS_EXAMPLES)
        return xp.clip(weigh(self.params["g_log_var"], *of_task) - xp.log(n) / 2, *_LOG_VAR_RANGE)

    def inputs(self, queries: Array) -> Array:
        """What the weights multiply: a query's direction, the names' view, and 1 for the bias."""
        xp, whitened = array_namespace(queries), queries[..., : self._width]
        direction = unit(whitened)
        length = self.length(whitened, direction @ self.directions.mT)
        parts = [length * direction]
        if self.names:
            parts.append(self.names.inputs(self.params, queries[..., self._width :]))
        return xp.concat([*parts, xp.ones_like(length)], axis=-1)

    def length(self, whitened: Array, cosines: Array) -> Array:
        """How long queries count as, (…, Q, 1), from their cosines to the classes (…, Q, N).

        Where a task mixes domains, all of one domain's classes lie close to its queries, and a
        small lead in cosine means much more.
        """
        xp = array_namespace(cosines)
        nearest = xp.clip(xp.max(cosines, axis=-1, keepdims=True), min=0, max=0.98)
        return self.space.length(whitened) * xp.exp(
            -self.params["g_closeness"] * xp.log(1 - nearest)
        )

    def logits(self, weights: Gaussian, queries: Array) -> GaussianLogits:
        return GaussianLogits.of(weights, self.inputs(queries))

    def held_out_logits(
        self, support: Array, embedded: Array, cosines: Array, members: Array
    ) -> tuple[Array, Array | None]:
        """What each example would get as a query, by the examples and by the names: (…, S, N)."""
        xp = array_namespace(members)
        counts = xp.sum(members, axis=-2, keepdims=True)
        sizes = self.sizes(counts - members * xp.astype(counts > 1, members.dtype))
        length = self.length(embedded, cosines)
        variance = (length**2 + 1) * xp.exp(self.log_var(members @ counts.mT))
        blur = (1 + _BLUR * variance) ** -0.5
        by_examples = blur * (sizes.examples * length * cosines + sizes.bias)
        if self.names is None:
            return by_examples, None
        images = support[..., -self.names.centre.shape[-1] :] - self.names.centre
        return by_examples, blur * self.names.inputs(self.params, images) @ self.names.weights.mT

    @property
    def _width(self) -> int:
        return sum(self.space.views.widths)
