"""Which class, if any, is the good one. Labels are only names, so the pictures have to say."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from samovar_model.backbones.patches import Scan
from samovar_model.heads.base import Floats
from samovar_model.patches.bank import Bank
from samovar_model.patches.good import score
from samovar_model.patches.workers import Workers

_COMPARED = 3  # examples of a class, with as many of the others
_MOST_CLASSES = 20
_FOR_NUMBERS = 0.2  # off a class's score for each factor of e in its size
_SAME_PART = 0.2  # the largest mean distance


def good_class(workers: Workers, scans: Sequence[Scan], classes: NDArray[np.intp]) -> int | None:
    """The class with no boxes that shows nothing that the others lack."""
    rows = [np.flatnonzero(classes == number) for number in range(classes.max() + 1)]
    unboxed = [n for n, own in enumerate(rows) if not any(scans[row].is_boxed for row in own)]
    if not unboxed or len(rows) > _MOST_CLASSES:
        return None

    def against_others(number: int) -> list[Floats]:
        others = np.flatnonzero(classes != number)
        count = min(_COMPARED, *map(len, rows))
        spread = others[np.linspace(0, len(others) - 1, count).round().astype(int)]
        bank = Bank.of([scans[row].patches for row in spread], spread.tolist())
        own = [scans[row].patches for row in rows[number][:_COMPARED]]
        return workers.map(partial(bank.distances, workers.backbone), own)

    found = {number: against_others(number) for number in unboxed}

    def strangeness(number: int) -> float:
        scores = [score(distances) for distances in found[number]]
        return float(np.mean(scores)) - _FOR_NUMBERS * math.log(len(rows[number]))

    good = min(unboxed, key=strangeness)
    return good if np.mean([distances.mean() for distances in found[good]]) < _SAME_PART else None
