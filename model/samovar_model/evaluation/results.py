"""What an evaluation finds. `samovar evaluate --format json` prints this as it is."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field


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
    path: Path = Field(exclude=True)


class Mistake(Example):
    predicted: str
    confidence: float
    times_wrong: int
    times_asked: int
    nearest: Example  # the most similar support image in that episode


class Skipped(BaseModel):
    name: str  # a file, relative to the folder, or a class
    code: Literal["unreadable", "copy", "conflicting_labels", "small_class"]
    message: str


class Evaluation(Estimate):
    """Everything but `by_shots` is measured at `shots` examples a class."""

    folder: str
    model: str
    n_classes: int
    n_images: int
    shots: int
    by_shots: list[ShotsResult]
    classes: list[ClassResult]  # weakest first
    confusions: list[Confusion]  # most frequent first
    calibration: Calibration
    automation: list[Automation]
    cutoffs: list[Cutoff]
    mistakes: list[Mistake]  # worst first
    skipped: list[Skipped]
