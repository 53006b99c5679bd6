"""The support set's own corrections to g, chosen by how its examples fare when held out.

This is temperature scaling (Guo et al., 2017) with a prior, and a second factor for the names. So
few examples leave g as it was trained, and many set it right on tasks unlike any that it saw.
"""

import math
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace, device

from samovar_model.heads.algebra import log_softmax, softmax
from samovar_model.heads.base import Params
from samovar_model.heads.gaussian import Array

# The logarithms that the examples choose among, and the spread of a normal prior over each.
_SHARPNESSES, _SHARPNESS_STD = np.linspace(-1.2, 1.2, 19).tolist(), 0.3
_NAME_FACTORS, _NAME_FACTOR_STD = np.linspace(-2.4, 0.6, 6).tolist(), 0.8
_MOST_VOTERS = 1000  # more would take longer, to choose more finely than the grid can


class Factors(NamedTuple):
    sharpness: Array  # (…, 1, 1), on every logit
    names: Array  # (…, 1, 1), on the names' part besides


def choose_factors(
    params: Params, members: Array, by_examples: Array, by_names: Array | None = None
) -> Factors:
    """The posterior's geometric means, given the two parts of the held-out logits (…, S, N)."""
    xp = array_namespace(members)
    log_weight, log_patience = params["g_votes"]
    counts = xp.sum(members, axis=-2, keepdims=True)
    voters = np.s_[..., None, :: max(1, math.ceil(members.shape[-2] / _MOST_VOTERS)), :]
    classmates = xp.vecdot(members, counts)[..., None][voters] - 1
    # An example of a small class says less: held out, it leaves its class much changed.
    votes = xp.exp(log_weight) * classmates / (classmates + 1 + xp.exp(log_patience))

    def grid(values: list[float]) -> Array:
        return xp.asarray(values, dtype=members.dtype, device=device(members))

    sharpnesses = grid(_SHARPNESSES)
    name_factors = grid([0] if by_names is None else _NAME_FACTORS)  # (F,)
    logits = xp.where(counts > 0, by_examples, -1e4)[voters]  # none can speak for an empty class
    if by_names is not None:
        logits = logits + xp.exp(name_factors)[:, None, None] * by_names[voters]  # (…, F, S, N)

    ballots = votes * members[voters]
    fits = [xp.sum(ballots * log_softmax(xp.exp(s) * logits), axis=(-2, -1)) for s in sharpnesses]
    prior = (name_factors[:, None] / _NAME_FACTOR_STD) ** 2 + (sharpnesses / _SHARPNESS_STD) ** 2
    joint = xp.stack(fits, axis=-1) - prior / 2  # (…, F, sharpnesses)
    posterior = xp.reshape(softmax(xp.reshape(joint, (*joint.shape[:-2], -1))), joint.shape)
    return Factors(
        xp.exp(xp.sum(posterior * sharpnesses, axis=(-2, -1), keepdims=True)),
        xp.exp(xp.sum(posterior * name_factors[:, None], axis=(-2, -1), keepdims=True)),
    )
