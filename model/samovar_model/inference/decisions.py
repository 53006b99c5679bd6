"""From a query's probabilities to its label, its candidates and its verdict."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from samovar_model.errors import InputError
from samovar_model.heads.base import Floats
from samovar_model.inference.labels import composed
from samovar_model.inference.sampling import Doubles, candidates
from samovar_model.results import Verdict

SURE = 0.9


class Decision(NamedTuple):
    candidates: list[int]  # the answer first
    verdict: Verdict


def thresholds_by_class(thresholds: Mapping[str, float], labels: Sequence[str]) -> dict[int, float]:
    numbers = {composed(label): number for number, label in enumerate(labels)} if thresholds else {}
    for label in thresholds:
        if composed(label) not in numbers:
            raise InputError(
                f"There is a threshold for {label[:100]!r}, which is not one of the classes.",
                code="unknown_label",
                pointer="/thresholds",
            )
    return {numbers[composed(label)]: value for label, value in thresholds.items()}


def decide(
    probabilities: Doubles,
    *,
    unknown: bool,
    coverage: float,
    counts: Floats,
    thresholds: Mapping[int, float],
) -> Decision:
    """A class with a threshold is the answer from there on, and not before unless all are such."""
    listed = candidates(probabilities, coverage, counts)
    reached = [n for n, threshold in thresholds.items() if probabilities[n] >= threshold]
    eligible = sorted(reached) or np.delete(np.arange(len(counts)), list(thresholds)).tolist()
    answer = eligible[probabilities[eligible].argmax()] if eligible else listed[0]
    listed = [answer, *(number for number in listed if number != answer)]
    sure = bool(eligible) and len(listed) == 1 and probabilities[answer] >= SURE
    return Decision(listed, "unknown" if unknown else "sure" if sure else "unsure")
