"""The head for any backbone's features, which the estimator and imported bundles share.

It is the whitened head on one view, with no prior over the features' covariance, so none of its
numbers depends on their size. `python -m samovar_training.general` trains them.
"""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from samovar_model.heads import Floats, WhitenedHead

HEAD = WhitenedHead(n_views=1, prior_rank=1)
LEARNED = Path(__file__).with_name("head.safetensors")


def params(n_features: int) -> dict[str, Floats]:
    return HEAD.initial_params(n_features, np.random.default_rng(0)) | load_file(LEARNED)
