"""What a caller may ask for, and what comes back. The service sends these as they are."""

from pydantic import BaseModel, ConfigDict, Field


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    n_samples: int = Field(default=256, ge=1, description="Monte Carlo draws of the classifier.")
    seed: int = Field(default=0, ge=0, lt=2**63, description="Seeds the draws.")
    coverage: float = Field(
        default=0.9, gt=0, lt=1, description="How often `candidates` should hold the true label."
    )
    novelty_threshold: float = Field(
        default=0.5, ge=0, le=1, description="A query is `unknown` when its `novelty` is higher."
    )


class Uncertainty(BaseModel):
    total: float = Field(description="Entropy of `probabilities`, in nats.")
    aleatoric: float = Field(description="Mean entropy of a draw: the image itself is ambiguous.")
    epistemic: float = Field(description="Their difference: what more examples would remove.")


class Nearest(BaseModel):
    index: int | None = Field(default=None, description="Its place in the request's support set.")
    id: str | None = Field(default=None, description="Its id in a saved classifier.")
    label: str
    similarity: float = Field(description="Cosine of the backbone's features.")


class Prediction(BaseModel):
    id: str | None = Field(default=None, description="The query's id, if it had one.")
    label: str = Field(description="The most probable label.")
    confidence: float = Field(description="Its probability.")
    probabilities: dict[str, float] = Field(description="Mean of the softmax over the draws.")
    std: dict[str, float] = Field(description="Its standard deviation over the draws.")
    uncertainty: Uncertainty
    candidates: list[str] = Field(description="The labels worth showing a person, best first.")
    novelty: float = Field(description="From 0 to 1; higher when the query is unlike every class.")
    unknown: bool = Field(description="Whether `novelty` is above the threshold.")
    nearest: Nearest = Field(description="The most similar support image.")


class SupportWarning(BaseModel):
    code: str
    message: str
    pointers: list[str] = Field(description="The examples concerned, such as `/support/3`.")


class Classification(BaseModel):
    model: str
    labels: list[str] = Field(description="The support set's labels, sorted.")
    n_samples: int
    seed: int
    warnings: list[SupportWarning]
    predictions: list[Prediction] = Field(description="One for each query, in order.")


class ModelInfo(BaseModel):
    name: str
    fingerprint: str = Field(description="Changes whenever an image's features would.")
    provider: str = Field(description="The ONNX Runtime provider really in use.")
    precision: str = Field(description="The backbone's arithmetic.")
    image_size: int = Field(description="Images are resized to a square of this side.")
    threads: int
