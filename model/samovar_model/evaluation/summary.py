"""From answers to an evaluation, and from several evaluations to a comparison."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from samovar_model.evaluation import measures, thresholds
from samovar_model.evaluation.answers import Answers
from samovar_model.evaluation.comparison import compare
from samovar_model.evaluation.results import Evaluation, Example

_TARGETS = (0.95, 0.99)
_MISTAKES = 12


class Outcome(NamedTuple):
    answers: Answers
    n_known: int  # the classifier's classes
    notes: list[str]
    about: dict[str, Any]  # the fields of `Evaluation` that say what was tested, and how


def summarize(
    outcomes: Sequence[Outcome], questions: Sequence[Example], recall: Mapping[str, float]
) -> Evaluation:
    """The evaluation of the last outcome, compared with each of the others."""
    *others, last = (_evaluation(outcome, questions, recall) for outcome in outcomes)
    last.comparisons = [
        compare(other, outcome.answers, outcomes[-1].answers, questions)
        for other, outcome in zip(others, outcomes, strict=False)
    ]
    return last


def _evaluation(
    outcome: Outcome, questions: Sequence[Example], recall: Mapping[str, float]
) -> Evaluation:
    answers, notes = outcome.answers, list(outcome.notes)
    classes = measures.classes(answers)
    if lacking := [repr(each.label) for each in classes if not each.known]:
        listed = ", ".join(sorted(lacking)[:10]) + " and others" * (len(lacking) > 10)
        notes.append(
            f"there are no examples of {listed}, so such images are right if called unknown"
        )
    elif outcome.n_known == 1:
        notes.append("with one class, only false alarms are measured; give --test some defects")

    by_label = answers.by_label() if outcome.n_known > 1 and answers.known.any() else None
    cutoffs = measures.cutoffs(by_label) if by_label else []
    return Evaluation(
        **measures.estimate(answers),
        **outcome.about,
        n_classes=len(classes),
        n_images=len(np.unique(answers.image)),
        baseline=measures.baseline(answers),
        classes=classes,
        confusions=measures.confusions(answers),
        detection=measures.detection(answers) if answers.takes_unknown else None,
        thresholds=[thresholds.for_recall(answers, *wanted) for wanted in recall.items()],
        calibration=measures.calibration(by_label) if by_label else None,
        automation=[measures.automation(cutoffs, target) for target in _TARGETS if cutoffs],
        cutoffs=cutoffs,
        mistakes=measures.mistakes(answers, questions, _MISTAKES),
        notes=notes,
    )
