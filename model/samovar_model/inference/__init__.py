"""Fitting, sampling, novelty and warnings. The names below are what training shares."""

from samovar_model.inference.novelty import (
    BY_EXAMPLES,
    BY_NAMES,
    N_SIGNALS,
    NameSignals,
    Signals,
    novelty_logit,
)
from samovar_model.inference.support import Support

__all__ = [
    "BY_EXAMPLES",
    "BY_NAMES",
    "N_SIGNALS",
    "NameSignals",
    "Signals",
    "Support",
    "novelty_logit",
]
