"""Which unlabelled images to label next."""

import numpy as np

from samovar_model.heads.base import Floats
from samovar_model.inference.sampling import Doubles

_SHORTLIST = 2000  # the most doubtful images, compared in pairs


def suggest(doubt: Doubles, pool: Floats, labelled: Floats, count: int) -> list[int]:
    """Pick from a pool of descriptions (Q, D), given each one's epistemic uncertainty (Q,).

    A label settles the doubt about its image and, in part, about similar ones that no labelled
    image is as close to. Each pick is the image that settles most, so a near-duplicate of an
    example or of an earlier pick is worth nothing. This is greedy facility location.
    """
    shortlist = np.argsort(-doubt, kind="stable")[: max(_SHORTLIST, count)]
    pool, weights = pool[shortlist], (doubt[shortlist] + 1e-6).astype(np.float32)
    similarity = pool @ pool.T
    covered = (pool @ labelled.T).max(1, initial=-1)
    picks: list[int] = []
    for _ in range(min(count, len(pool))):
        gains = np.maximum(similarity - covered, 0) @ weights
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        covered = np.maximum(covered, similarity[picks[-1]])
    return [int(shortlist[pick]) for pick in picks]
