"""What a caller may ask for, and what comes back. The service sends these as they are."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from samovar_model.inputs import Box

Verdict = Literal["sure", "unsure", "unknown"]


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
    thresholds: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(
        default={},
        description="A label listed here is the answer once its probability reaches this number.",
    )
    explain: bool = Field(default=False, description="Ask for `evidence`.")


DEFAULTS = Options()


class Uncertainty(BaseModel):
    total: float = Field(description="Entropy of `probabilities`, in nats.")
    aleatoric: float = Field(description="Mean entropy of a draw: the image itself is ambiguous.")
    epistemic: float = Field(description="Their difference: what more examples would remove.")


class Nearest(BaseModel):
    index: int | None = Field(default=None, description="Its place in the request's support set.")
    id: str | None = Field(default=None, description="Its id in a saved classifier.")
    file: str | None = Field(default=None, description="Its file's name, if it came with one.")
    label: str
    similarity: float = Field(description="Cosine of the backbone's features.")


class Evidence(BaseModel):
    box: Box = Field(description="Around the map's peak: left, top, right, bottom, from 0 to 1.")
    map: list[list[float]] = Field(description="Rows from 0 to 1, over the whole upright image.")


class Prediction(BaseModel):
    id: str | None = Field(default=None, description="The query's id, if it had one.")
    label: str = Field(description="The most probable label, unless `thresholds` say otherwise.")
    confidence: float = Field(description="Its probability.")
    probabilities: dict[str, float] = Field(description="Mean of the softmax over the draws.")
    std: dict[str, float] = Field(description="Its standard deviation over the draws.")
    uncertainty: Uncertainty
    candidates: list[str] = Field(description="The labels worth showing a person, best first.")
    novelty: float = Field(description="From 0 to 1; higher when the query is unlike every class.")
    unknown: bool = Field(description="Whether `novelty` is above the threshold.")
    verdict: Verdict = Field(
        description="`sure` from 90% with no other candidate; else `unsure`, or `unknown`."
    )
    nearest: Nearest | None = Field(
        default=None, description="The most similar support image, if there are any."
    )
    evidence: Evidence | None = Field(default=None, description="Where it looked, if asked.")


class SupportWarning(BaseModel):
    code: str
    message: str
    pointers: list[str] = Field(description="The examples concerned, such as `/support/3`.")
    files: list[str] | None = Field(default=None, description="Their files' names, if known.")
    indices: list[int] = Field(default=[], exclude=True)  # their places in the support set


class Classification(BaseModel):
    model: str
    fingerprint: str = Field(description="The model's, as in its info.")
    revision: int | None = Field(default=None, description="A saved classifier's.")
    labels: list[str] = Field(description="The support set's labels, sorted.")
    n_samples: int
    seed: int
    warnings: list[SupportWarning]
    predictions: list[Prediction] = Field(description="One for each query, in order.")


class Suggestion(BaseModel):
    index: int = Field(description="Its place among the queries.")
    id: str | None = Field(default=None, description="The query's id, if it had one.")
    label: str | None = Field(default=None, description="The present guess, if there are classes.")
    confidence: float | None = None


class ModelInfo(BaseModel):
    name: str
    fingerprint: str = Field(description="Changes with the backbone, its precision or the head.")
    features_fingerprint: str = Field(description="Changes whenever an image's features would.")
    provider: str = Field(description="The ONNX Runtime provider really in use.")
    precision: str = Field(description="The backbone's arithmetic.")
    image_size: int = Field(description="Images are resized to a square of this side.")
    threads: int
    reads_text: bool = Field(description="Whether it takes names and descriptions as evidence.")
    explains: bool = Field(description="Whether it can give `evidence`.")
    embedding_bytes: int = Field(exclude=True)  # the most that the model keeps of one image
