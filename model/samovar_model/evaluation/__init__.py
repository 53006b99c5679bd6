"""Measure how well a model does on a folder of labelled images."""

from pathlib import Path

from samovar_model.evaluation import episodes, measures
from samovar_model.evaluation.dataset import Dataset, Track, load
from samovar_model.evaluation.results import ClassResult, Evaluation, ShotsResult
from samovar_model.folders import as_text
from samovar_model.predictor import Predictor

__all__ = ["Evaluation", "evaluate"]

_SHOTS = (1, 2, 3, 5, 10, 20)
_LARGEST_EXTRA_SUPPORT = 1000
_TARGETS = (0.95, 0.99)
_MISTAKES = 12


def evaluate(
    root: Path,
    predictor: Predictor,
    *,
    shots: int | None = None,
    track: Track = lambda items, description, total: items,
) -> Evaluation:
    """Classify every image in `root`'s class folders from `shots` other images of each class."""
    dataset = load(root, predictor, shots, track)
    sizes = dataset.sizes
    labels = list(sizes)
    runs = {k: episodes.run(dataset, predictor, k, track) for k in _shots_to_try(dataset, shots)}
    answers = runs[dataset.shots]
    classes = [
        ClassResult(label=label, n_images=size, **measures.estimate(answers, answers.truth == n))
        for n, (label, size) in enumerate(sizes.items())
    ]
    cutoffs = measures.cutoffs(answers)
    return Evaluation(
        **measures.estimate(answers),
        folder=as_text(root.resolve().name),
        model=predictor.info.name,
        n_classes=len(labels),
        n_images=len(dataset.examples),
        shots=dataset.shots,
        by_shots=[
            ShotsResult(shots=k, episodes=run.episode.max() + 1, **measures.estimate(run))
            for k, run in runs.items()
        ],
        classes=sorted(classes, key=lambda result: result.accuracy),
        confusions=measures.confusions(answers, labels),
        calibration=measures.calibration(answers),
        automation=[measures.automation(cutoffs, target) for target in _TARGETS],
        cutoffs=cutoffs,
        mistakes=measures.mistakes(answers, dataset.examples, labels, _MISTAKES),
        skipped=dataset.skipped,
    )


def _shots_to_try(dataset: Dataset, asked: int | None) -> list[int]:
    """Fewer shots than the main run, and, unless told a number, more where that is quick."""
    sizes = dataset.sizes.values()
    affordable = min(min(sizes) - 1, _LARGEST_EXTRA_SUPPORT // len(sizes))
    most = asked or max(dataset.shots, affordable)
    return sorted({dataset.shots, *(k for k in _SHOTS if k <= most)})
