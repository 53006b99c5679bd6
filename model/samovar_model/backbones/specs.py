"""What a bundle or a recipe says of its backbone. A new family is one entry in `AnyBackbone`."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, model_validator

from samovar_model.backbones import hub, runtime
from samovar_model.backbones.base import Backbone, ConditionedBackbone, fingerprint_of
from samovar_model.backbones.runtime import Arithmetic, Device, Precision
from samovar_model.errors import ModelError

BACKBONE_FILE = "backbone.onnx"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class BackboneSpec(Record, ABC):
    """A backbone that does not train."""

    files: ClassVar[tuple[str, ...]] = ()  # that it keeps in the bundle's folder
    patch: ClassVar[int] = 1  # the image's side is a multiple of this

    @property
    def n_views(self) -> int:
        return 1

    @abstractmethod
    def open(
        self, folder: Path, image_size: int, device: Device, arithmetic: Arithmetic
    ) -> Backbone:
        """Make it ready to run. `folder` is the bundle's."""


class View(Record):
    """A summary of one layer's tokens. An image's features are its views, end to end."""

    layer: int = Field(ge=1, le=12)
    pool: Literal[
        "class",  # the class token
        "read",  # what the class token's attention gathered
        "attended",  # the patches, weighted by the last layer's attention
        "centre",  # the patches, weighted towards the middle of the image
        "spread",  # each channel's standard deviation over the patches
    ]

    @model_validator(mode="after")
    def _is_computed(self) -> Self:
        if self.layer == 12 and self.pool not in ("class", "read"):
            raise ValueError("the last layer computes only the class token")
        return self


class Dinov2(BackboneSpec):
    """A frozen backbone, fetched from Hugging Face on first use."""

    kind: Literal["dinov2"] = "dinov2"
    repository: str
    revision: str
    sha256: str  # of its model.safetensors
    float_mlps: tuple[int, ...]  # layers whose outlying activations do not survive 8 bits
    views: tuple[View, ...] = Field(min_length=1)

    patch: ClassVar[int] = 14

    @property
    def n_views(self) -> int:
        return len(self.views)

    def open(
        self, folder: Path, image_size: int, device: Device, arithmetic: Arithmetic
    ) -> Backbone:
        provider, precision = runtime.choose(device, arithmetic)
        fingerprint = fingerprint_of(self.model_dump_json(), image_size, precision)
        graph = hub.cached_graph(fingerprint, lambda: self.build(image_size, precision))
        return Backbone(runtime.open_session(graph, provider), image_size, precision, fingerprint)

    def build(self, image_size: int, precision: Precision) -> bytes:
        from samovar_model.backbones.dinov2 import Builder  # only the first start needs `onnx`

        weights = hub.download_weights(self.repository, self.revision, self.sha256)
        return Builder(self, weights, precision).build(image_size).SerializeToString()


class OnnxFile(BackboneSpec):
    """A backbone in the bundle: uint8 `pixels` (B, H, W, 3) to `features` (B, D).

    With TEN it also takes `task` (D,) and `film`, a scalar that is 0 in the first pass, else 1.
    """

    kind: Literal["onnx"] = "onnx"
    task_conditioned: bool

    files: ClassVar[tuple[str, ...]] = (BACKBONE_FILE,)

    def open(
        self, folder: Path, image_size: int, device: Device, arithmetic: Arithmetic
    ) -> Backbone:
        graph = folder / BACKBONE_FILE
        session = runtime.open_session(graph, runtime.choose_provider(device))
        kind = ConditionedBackbone if self.task_conditioned else Backbone
        if {put.name for put in session.get_inputs()} != kind.inputs:
            raise ModelError(f"{graph} must take {sorted(kind.inputs)}.", code="damaged_model")
        return kind(session, image_size, "float32", fingerprint_of(hub.sha256(graph), image_size))


AnyBackbone: TypeAlias = Annotated[Dinov2 | OnnxFile, Field(discriminator="kind")]
