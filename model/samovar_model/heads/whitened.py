"""The shipped head: whiten by the support set, then infer weights from means and counts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from array_api_compat import array_namespace, device

from samovar_model.gaussian import Array, Gaussian
from samovar_model.heads.base import Floats, Head, Noise, Params, class_means, unit


class WhitenedHead(Head):
    kind: Literal["whitened"] = "whitened"
    n_views: int

    def initial_params(self, n_features: int, rng: np.random.Generator) -> dict[str, Floats]:
        params = {
            "views": np.zeros(self.n_views),
            "g_in": rng.normal(0, 0.3, (2, 16)),
            "g_out": np.zeros((16, 2)),
        }
        return {name: value.astype(np.float32) for name, value in params.items()}

    def encode_task(self, params: Params, support: Array, members: Array) -> "WhitenedTask":
        xp = array_namespace(support)
        gain = xp.exp(params["views"])[:, None] * xp.ones(
            support.shape[-1] // self.n_views, dtype=support.dtype, device=device(support)
        )
        means, _ = class_means(support, members)
        return WhitenedTask(params, xp.reshape(gain, (-1,)), 0.9 * xp.mean(means, axis=-2, keepdims=True))


@dataclass(frozen=True, eq=False)
class WhitenedTask:
    params: Params
    gain: Array
    centre: Array

    def embed(self, features: Array) -> Array:
        return (features - self.centre) * self.gain

    def infer(self, means: Array, counts: Array) -> Gaussian:
        xp = array_namespace(means)
        out = xp.tanh(xp.stack([xp.log(counts), 1 / counts], axis=-1) @ self.params["g_in"]) @ self.params["g_out"]
        return Gaussian(8 * xp.exp(out[..., :1]) * unit(means), out[..., 1:] - xp.log(counts)[..., None])

    def logits(self, weights: Gaussian, queries: Array, noise: Noise) -> Array:
        logits = Gaussian(unit(queries) @ weights.mean.mT, weights.log_var.mT)
        return logits.sample(noise(tuple(logits.log_var.shape)))
