"""What an evaluation finds. `samovar evaluate --format json` prints this as it is."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from samovar_model.inputs import Box
from samovar_model.results import Evidence

UNKNOWN = "(unknown)"  # as an answer, where the test set has classes that the classifier lacks


class Estimate(BaseModel):
    """A share of answers that were right, with its 95% interval."""

    accuracy: float
    low: float
    high: float


class ShotsResult(Estimate):
    shots: int
    episodes: int


class ClassResult(Estimate):
    label: str
    n_images: int
    recall: float  # the same as `accuracy`
    precision: float | None  # None if it was never the answer
    known: bool  # if not, the classifier lacks it, and `unknown` is the right answer


class Baseline(BaseModel):
    """Always giving the answer that is right most often."""

    label: str
    accuracy: float


class Detection(BaseModel):
    """How well `unknown` finds the images of classes that the classifier lacks."""

    caught: Estimate | None  # None where there are no such images
    false_alarms: Estimate | None  # and where there are no others
    auroc: float | None  # of `novelty`


class Threshold(BaseModel):
    """A threshold at which a class's recall reaches `target`, with the fewest false alarms."""

    label: str
    target: float
    option: Literal["thresholds", "novelty_threshold"]  # which one to set
    threshold: float
    n_images: int
    recall: float
    low: float
    high: float
    false_alarms: float | None  # the share of the other images that it flags, if there are any
    false_alarms_low: float | None
    false_alarms_high: float | None
    precision: float | None


class RecallResult(Threshold):
    assured: Threshold | None  # likewise, where the whole interval reaches the target
    n_needed: int | None  # the fewest images of the class that could assure it


class Confusion(BaseModel):
    label: str
    predicted: str
    share: float  # of the answers about this label's images
    n_images: int  # that were taken for `predicted` at least once


class Bin(Estimate):
    confidence: float
    share: float


class Calibration(BaseModel):
    confidence: float  # the mean, to hold against the accuracy
    error: float  # the expected calibration error over `bins`
    log_loss: float
    coverage: float  # how often `candidates` held the true label
    n_candidates: float
    unknown: float  # how often an image was called unknown, though its class was there
    bins: list[Bin]


class Cutoff(Estimate):
    """The answers whose confidence is at least `threshold`."""

    threshold: float
    share: float


class Automation(BaseModel):
    target: float
    observed: Cutoff | None  # the most answers whose accuracy reached the target
    assured: Cutoff | None  # the most whose whole interval did


class Example(BaseModel):
    file: str  # relative to the folder
    label: str
    box: Box | None = None
    path: Path | None = Field(default=None, exclude=True)
    read: Callable[[], bytes] = Field(exclude=True, repr=False)
    features: Callable[[], tuple[bytes, bytes] | None] | None = Field(default=None, exclude=True)


class Mistake(Example):
    predicted: str
    confidence: float
    novelty: float
    times_wrong: int
    times_asked: int
    nearest: Example | None  # the most similar support image in that episode
    evidence: Evidence | None = Field(exclude=True)


class Change(Example):
    before: str
    after: str
    effect: Literal["fixed", "broken", "none"]


class Comparison(BaseModel):
    """From `other` to the evaluation that holds this, on one answer for each image."""

    other: "Evaluation"
    n_images: int
    n_fixed: int
    n_broken: int
    p_value: float  # of McNemar's exact test, two-sided
    significant: bool  # below 0.05
    changes: list[Change]  # the broken first


class Skipped(BaseModel):
    name: str  # a file, relative to the folder, or a class
    code: Literal["unreadable", "copy", "conflicting_labels", "small_class"]
    message: str


class Evaluation(Estimate):
    """With the protocol `shots`, it is measured at `shots` examples a class; else on them all."""

    folder: str
    test: str | None
    name: str  # the model, or the saved classifier and its revision
    model: str
    revision: int | None
    protocol: Literal["cross_validation", "shots", "test"]
    n_classes: int
    n_images: int
    n_examples: int  # in a support set, on average
    shots: int
    baseline: Baseline
    by_shots: list[ShotsResult]
    classes: list[ClassResult]  # weakest first
    confusions: list[Confusion]  # most frequent first
    detection: Detection | None  # where `unknown` counts as an answer
    thresholds: list[RecallResult]
    calibration: Calibration | None  # None with a single class, which is always 100% probable
    automation: list[Automation]
    cutoffs: list[Cutoff]
    mistakes: list[Mistake]  # worst first
    skipped: list[Skipped]
    notes: list[str]
    comparisons: list[Comparison] = []
