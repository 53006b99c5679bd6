"""What the answers add up to."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samovar_model.evaluation.answers import Answers, Flags
from samovar_model.evaluation.results import (
    Automation,
    Baseline,
    Bin,
    Calibration,
    ClassResult,
    Confusion,
    Cutoff,
    Detection,
    Estimate,
    Example,
    Mistake,
)

Z = 1.96  # for 95% intervals
_THRESHOLDS = (*(percent / 100 for percent in range(100)), 0.995, 0.999, 0.9999)


def estimate(
    answers: Answers, chosen: Flags | None = None, hits: Flags | None = None
) -> dict[str, float]:
    """The share of the chosen answers that are right, or `hits`, with a Wilson interval.

    Asking about an image again adds no evidence, so the count starts from distinct images. It is
    then lowered twice: the same images also serve as support, which ties their answers together,
    and the draws are only a sample of the possible support sets.
    """
    index = slice(None) if chosen is None else np.flatnonzero(chosen)
    weight, correct = answers.weight[index], (answers.correct if hits is None else hits)[index]
    n_images = weight.sum()
    accuracy = float(np.average(correct, weights=weight))

    relative_variance = (1 + answers.support_share) / n_images
    if 0 < accuracy < 1:
        by_draw = np.bincount(answers.draw[index], weight * (correct - accuracy)) / n_images
        relative_variance += (by_draw**2).sum() / (accuracy * (1 - accuracy))
    low, high = wilson(accuracy, 1 / relative_variance)
    return {"accuracy": accuracy, "low": low, "high": high}


def wilson(share: float, n: float) -> tuple[float, float]:
    """Wilson's score interval, which stays sound for small n and for shares of 0 and 1."""
    centre = (n * share + Z**2 / 2) / (n + Z**2)
    margin = Z * (n * share * (1 - share) + Z**2 / 4) ** 0.5 / (n + Z**2)
    return max(0, min(share, centre - margin)), min(1, max(share, centre + margin))


def classes(answers: Answers) -> list[ClassResult]:
    """Weakest first."""
    found = []
    for number in np.unique(answers.truth):
        own, given = answers.truth == number, answers.predicted == number
        recall = estimate(answers, own)
        found.append(
            ClassResult(
                **recall,
                label=answers.labels[number],
                n_images=len(np.unique(answers.image[own])),
                recall=recall["accuracy"],
                precision=estimate(answers, given)["accuracy"] if given.any() else None,
                known=answers.known[own].all(),
            )
        )
    return sorted(found, key=lambda result: result.accuracy)


def baseline(answers: Answers) -> Baseline:
    sizes = np.bincount(answers.expected, answers.weight)
    return Baseline(label=answers.labels[sizes.argmax()], accuracy=sizes.max() / sizes.sum())


def detection(answers: Answers) -> Detection:
    def flagged(chosen: Flags) -> Estimate | None:
        return Estimate(**estimate(answers, chosen, answers.unknown)) if chosen.any() else None

    both = answers.known.any() and not answers.known.all()
    return Detection(
        caught=flagged(~answers.known),
        false_alarms=flagged(answers.known),
        auroc=auroc(answers.novelty, ~answers.known, answers.weight) if both else None,
    )


def auroc(scores: NDArray[np.float64], positive: Flags, weight: NDArray[np.float64]) -> float:
    """The chance that a positive scores above a negative; a tie counts half."""
    _, rank = np.unique(scores, return_inverse=True)
    positives, negatives = (np.bincount(rank, weight * kind) for kind in (positive, ~positive))
    below = negatives.cumsum() - negatives / 2
    return float(positives @ below / (positives.sum() * negatives.sum()))


def confusions(answers: Answers) -> list[Confusion]:
    sizes = np.bincount(answers.truth, answers.weight)
    pairs = defaultdict(list)
    for row in np.flatnonzero(~answers.correct):
        pairs[answers.truth[row], answers.predicted[row]].append(row)
    found = [
        Confusion(
            label=answers.labels[truth],
            predicted=answers.labels[predicted],
            share=answers.weight[rows].sum() / sizes[truth],
            n_images=len(set(answers.image[rows])),
        )
        for (truth, predicted), rows in pairs.items()
    ]
    return sorted(found, key=lambda confusion: -confusion.share)


def calibration(answers: Answers) -> Calibration:
    def mean(values: NDArray[Any]) -> float:
        return float(np.average(values, weights=answers.weight))

    n_bins = 10 if answers.weight.sum() >= 500 else 5
    place = np.minimum(answers.confidence * n_bins, n_bins - 1).astype(int)
    bins = [
        Bin(
            confidence=mean(answers.confidence * chosen) / mean(chosen),
            share=mean(chosen),
            **estimate(answers, chosen),
        )
        for chosen in (place == n for n in np.unique(place))
    ]
    return Calibration(
        confidence=mean(answers.confidence),
        error=sum(b.share * abs(b.accuracy - b.confidence) for b in bins),
        log_loss=mean(-np.log(answers.true_probability.clip(1e-12))),
        coverage=mean(answers.covered),
        n_candidates=mean(answers.n_candidates),
        unknown=mean(answers.unknown),
        bins=bins,
    )


def cutoffs(answers: Answers) -> list[Cutoff]:
    """From accepting every answer to accepting only the surest."""
    by_count = {}  # of the thresholds that accept the same answers, the highest is the safest
    for threshold in _THRESHOLDS:
        chosen = answers.confidence >= threshold
        if answers.weight[chosen].sum() > 0.99:  # at least one image's worth
            share = np.average(chosen, weights=answers.weight)
            by_count[chosen.sum()] = Cutoff(
                threshold=threshold, share=share, **estimate(answers, chosen)
            )
    return list(by_count.values())


def automation(cutoffs: Sequence[Cutoff], target: float) -> Automation:
    return Automation(
        target=target,
        observed=next((cutoff for cutoff in cutoffs if cutoff.accuracy >= target), None),
        assured=next((cutoff for cutoff in cutoffs if cutoff.low >= target), None),
    )


def mistakes(answers: Answers, questions: Sequence[Example], count: int) -> list[Mistake]:
    """The images that were most often and most confidently wrong, each at its worst."""
    harm = answers.sureness.clip(1e-9) * ~answers.correct
    by_image = np.bincount(answers.image, answers.weight * harm)
    found = []
    for image in np.argsort(-by_image, kind="stable")[: min(count, np.count_nonzero(by_image))]:
        rows = np.flatnonzero(answers.image == image)
        worst = rows[harm[rows].argmax()]
        found.append(
            Mistake(
                **dict(questions[image]),
                predicted=answers.labels[answers.predicted[worst]],
                confidence=answers.confidence[worst],
                novelty=answers.novelty[worst],
                times_wrong=np.count_nonzero(harm[rows]),
                times_asked=len(rows),
                nearest=answers.nearest[worst],
                evidence=answers.evidence[worst],
            )
        )
    return found
