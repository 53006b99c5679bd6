"""From a query's probabilities to its label, its candidates and its verdict."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from samovar_model.errors import InputError
from samovar_model.heads.base import Floats
from samovar_model.heads.gaussian import Array
from samovar_model.inference.labels import composed
from samovar_model.inference.sampling import Doubles, candidates
from samovar_model.results import Verdict

SURE = 0.9


class Decision(NamedTuple):
    candidates: list[int]  # the answer first
    verdict: Verdict


def thresholds_by_class(thresholds: Mapping[str, float], labels: Sequence[str]) -> Doubles:
    """(N,), and infinite for a class that has none."""
    numbers = {composed(label): number for number, label in enumerate(labels)} if thresholds else {}
    by_class = np.full(len(labels), np.inf)
    for label, threshold in thresholds.items():
        if composed(label) not in numbers:
            raise InputError(
                f"There is a threshold for {label[:100]!r}, which is not one of the classes.",
                code="unknown_label",
                pointer="/thresholds",
            )
        by_class[numbers[composed(label)]] = threshold
    return by_class


def preference(probabilities: Array, thresholds: Array) -> Array:
    """Highest for the answer: the likeliest class that has reached its threshold, or else the
    likeliest that has none, or else the likeliest of all."""
    xp = array_namespace(probabilities)
    waiting = xp.where(xp.isinf(thresholds), probabilities, probabilities - 2)
    return xp.where(probabilities >= thresholds, probabilities + 2, waiting)


def decide(
    probabilities: Doubles,
    *,
    unknown: bool,
    coverage: float,
    counts: Floats,
    thresholds: Doubles,
) -> Decision:
    preferences = preference(probabilities, thresholds)
    answer = int(preferences.argmax())
    others = [n for n in candidates(probabilities, coverage, counts) if n != answer]
    sure = not others and probabilities[answer] >= SURE and preferences[answer] >= 0
    return Decision([answer, *others], "unknown" if unknown else "sure" if sure else "unsure")
