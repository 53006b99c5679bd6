"""Fitting, sampling, novelty and warnings. The names below are what training shares."""

from samovar_model.inference.novelty import N_SIGNALS, Signals, novelty_logit
from samovar_model.inference.support import Support

__all__ = ["N_SIGNALS", "Signals", "Support", "novelty_logit"]
