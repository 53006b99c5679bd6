"""The service's replies. Where the caller gave paths, the client fills them in."""

from pydantic import BaseModel, ConfigDict, Field


class Reply(BaseModel):
    model_config = ConfigDict(extra="allow")  # a later service may say more


class Uncertainty(Reply):
    total: float
    aleatoric: float
    epistemic: float


class Nearest(Reply):
    index: int | None = None  # in the support set
    id: str | None = None  # in a saved classifier
    label: str
    similarity: float
    file: str | None = None


class Prediction(Reply):
    id: str | None = None  # the query's path, if it has one
    label: str
    confidence: float
    probabilities: dict[str, float]
    std: dict[str, float]
    uncertainty: Uncertainty
    candidates: list[str]
    novelty: float
    unknown: bool
    nearest: Nearest


class SupportWarning(Reply):
    code: str
    message: str
    pointers: list[str]
    files: list[str] = Field(default=[], exclude_if=lambda files: not files)

    def __str__(self) -> str:
        return f"{self.message} ({', '.join(self.files)})" if self.files else self.message


class Classification(Reply):
    model: str
    labels: list[str]
    n_samples: int
    seed: int
    warnings: list[SupportWarning]
    predictions: list[Prediction]


class Example(Reply):
    id: str
    label: str
    file: str | None = None


class Page(Reply):
    next: str | None = None


class Examples(Page):
    examples: list[Example]


class Summary(Reply):
    name: str
    n_classes: int
    n_examples: int


class Summaries(Page):
    classifiers: list[Summary]


class Suggestion(Reply):
    index: int  # among the images that the caller gave
    id: str | None = None
    label: str
    confidence: float


class Suggestions(Reply):
    suggestions: list[Suggestion]


class ModelInfo(Reply):
    name: str
    image_size: int


class Limits(Reply):
    max_body_bytes: int
    max_string_bytes: int
    max_pixels: int
    max_images: int
    max_classes: int
    max_probabilities: int


class Info(Reply):
    version: str
    model: ModelInfo
    limits: Limits


class Problem(Reply):
    code: str
    detail: str
    pointer: str | None = None
    limit: int | None = None
