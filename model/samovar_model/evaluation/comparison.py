"""Two classifiers' answers about the same images, side by side."""

from collections.abc import Sequence

import numpy as np

from samovar_model.evaluation.answers import Answers
from samovar_model.evaluation.results import Change, Comparison, Evaluation, Example

_EFFECTS = ("broken", "fixed", "none")


def compare(
    other: Evaluation, before: Answers, after: Answers, questions: Sequence[Example]
) -> Comparison:
    """Only an image's first answer counts, since asking again adds no evidence."""
    images, rows_before, rows_after = np.intersect1d(before.image, after.image, return_indices=True)
    changes = []
    for image, old, new in zip(images, rows_before, rows_after, strict=True):
        was, now = before.labels[before.predicted[old]], after.labels[after.predicted[new]]
        gain = int(after.correct[new]) - int(before.correct[old])
        if was != now or gain:
            effect = "fixed" if gain > 0 else "broken" if gain < 0 else "none"
            changes.append(Change(**dict(questions[image]), before=was, after=now, effect=effect))
    effects = [change.effect for change in changes]
    n_fixed, n_broken = effects.count("fixed"), effects.count("broken")
    p_value = mcnemar(n_fixed, n_broken)
    return Comparison(
        other=other,
        n_images=len(images),
        n_fixed=n_fixed,
        n_broken=n_broken,
        p_value=p_value,
        significant=p_value < 0.05,
        changes=sorted(changes, key=lambda change: _EFFECTS.index(change.effect)),
    )


def mcnemar(fixed: int, broken: int) -> float:
    """The chance of a split this uneven, if each of these images were a fair coin's toss."""
    n, ways, tail = fixed + broken, 1, 0
    for k in range(min(fixed, broken) + 1):
        tail += ways
        ways = ways * (n - k) // (k + 1)  # n choose k + 1
    return min(1.0, 2 * tail / (1 << n))
