"""A diagonal Gaussian as a value, on NumPy arrays or torch tensors alike."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from array_api_compat import array_namespace

Array: TypeAlias = Any  # a NumPy array when serving, a torch tensor when training


@dataclass(frozen=True, eq=False)
class Gaussian:
    mean: Array  # (…, N, D), one distribution for each class
    log_var: Array  # (…, N, D), or (…, N, 1) where a class's dimensions share one variance

    @property
    def var(self) -> Array:
        return array_namespace(self.log_var).exp(self.log_var)

    def sample(self, noise: Array) -> Array:
        """Turn standard normal noise (L, …, N, D) into draws; the caller owns the seed."""
        return self.mean + array_namespace(noise).exp(self.log_var / 2) * noise

    def kl(self, prior: "Gaussian") -> Array:
        """KL(self ‖ prior) in nats, (…, N)."""
        xp = array_namespace(self.mean)
        log_ratio = self.log_var - prior.log_var
        shift = (self.mean - prior.mean) ** 2 / prior.var  # (…, N, D)
        return xp.sum(xp.expm1(log_ratio) - log_ratio + shift, axis=-1) / 2
