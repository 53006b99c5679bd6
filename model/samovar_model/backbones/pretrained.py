"""Frozen backbones whose weights come from Hugging Face, and whose graphs we write ourselves.

Methods import from `graphs` as they run, since `onnx` would slow the starts that find a graph made.
"""

import math
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from samovar_model.backbones import hub, runtime
from samovar_model.backbones.base import Backbone, fingerprint_of
from samovar_model.backbones.runtime import Arithmetic, Device, Precision, Provider
from samovar_model.backbones.specs import BackboneSpec, Checksums, Record
from samovar_model.backbones.text import ReadingBackbone, TextEncoder

if TYPE_CHECKING:
    import onnx

    from samovar_model.backbones.graphs.graph import Graph


class Pretrained(BackboneSpec):
    @abstractmethod
    def write(self, op: "Graph", image_size: int, precision: Precision) -> str:
        """Add the nodes that read `pixels`, and name the features (B, D)."""

    def open_text(self, provider: Provider, precision: Precision) -> TextEncoder | None:
        return None

    def load(
        self,
        folder: Path,
        image_size: int,
        device: Device,
        arithmetic: Arithmetic,
        checksums: Checksums,
    ) -> Backbone:
        provider, precision = runtime.choose(device, arithmetic)
        fingerprint = fingerprint_of(self.model_dump_json(), image_size, precision)
        graph = hub.cached_graph(fingerprint, lambda: self.build(image_size, precision))
        text = self.open_text(provider, precision)
        parts = runtime.open_session(graph, provider), image_size, precision, fingerprint
        if text:
            return ReadingBackbone(*parts, text, own_graph=graph)
        return Backbone(*parts, own_graph=graph)

    def build(self, image_size: int, precision: Precision) -> bytes:
        from samovar_model.backbones.graphs.graph import Graph

        op = Graph()
        features = self.write(op, image_size, precision)
        return bytes(op.model(features, image_size=image_size).SerializeToString())

    def standard_graph(
        self, folder: Path, image_size: int, precision: Precision
    ) -> "onnx.ModelProto":
        from samovar_model.backbones.graphs.graph import StandardGraph

        op = StandardGraph()
        return op.model(self.write(op, image_size, precision), image_size=image_size)


class Dinov2View(Record):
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


class Dinov2(Pretrained):
    kind: Literal["dinov2"] = "dinov2"
    repository: str
    revision: str
    sha256: str  # of its model.safetensors
    float_mlps: tuple[int, ...]  # layers whose outlying activations do not survive 8 bits
    views: tuple[Dinov2View, ...] = Field(min_length=1)

    patch: ClassVar[int] = 14

    @property
    def n_views(self) -> int:
        return len(self.views)

    def write(self, op: "Graph", image_size: int, precision: Precision) -> str:
        from samovar_model.backbones.graphs.dinov2 import Builder

        weights = hub.download_weights(self.repository, self.revision, self.sha256)
        return Builder(op, self, weights, precision).features(image_size)


class SiglipView(Record):
    layer: int = Field(ge=1, le=12)
    pool: Literal[
        "pooled",  # SigLIP's own summary. Layer 12's lies in the same space as texts
        "centre",  # as DINOv2's
        "spread",
    ]


class Siglip(Pretrained):
    """A base-sized SigLIP 2 of fixed resolution. It also reads text."""

    kind: Literal["siglip"] = "siglip"
    repository: str
    revision: str
    sha256: str  # of its model.safetensors
    tokenizer_sha256: str  # of its tokenizer.model
    prompt: str = Field(pattern=r"\{\}")  # a text takes the place of the braces
    views: tuple[SiglipView, ...] = Field(min_length=1)

    patch: ClassVar[int] = 16

    @model_validator(mode="after")
    def _ends_in_the_space_of_texts(self) -> Self:
        if self.views[-1] != SiglipView(layer=12, pool="pooled"):
            raise ValueError("the last view must be layer 12's pooled, which texts compare with")
        return self

    @property
    def n_views(self) -> int:
        return len(self.views)

    def write(self, op: "Graph", image_size: int, precision: Precision) -> str:
        from samovar_model.backbones.graphs.siglip import ImageTower

        weights = hub.download_weights(self.repository, self.revision, self.sha256)
        return ImageTower(op, weights, precision).features(image_size, self.views)

    def open_text(self, provider: Provider, precision: Precision) -> TextEncoder:
        fingerprint = fingerprint_of("text", self.sha256, precision)
        graph = hub.cached_graph(fingerprint, lambda: self.build_text(precision))
        source = self.repository, self.revision
        tokenizer = hub.intact(hub.download(*source, "tokenizer.model"), self.tokenizer_sha256)
        weights = hub.Weights(hub.download(*source, hub.WEIGHTS_FILE))
        return TextEncoder(graph, provider, tokenizer, weights, self.prompt)

    def build_text(self, precision: Precision) -> bytes:
        from samovar_model.backbones.graphs.graph import Graph
        from samovar_model.backbones.graphs.siglip import TextTower

        weights = hub.download_weights(self.repository, self.revision, self.sha256, "text")
        return bytes(TextTower(Graph(), weights, precision).model().SerializeToString())


class Joined(Pretrained):
    """Several backbones in one graph, on the same pixels. Their features lie end to end."""

    kind: Literal["joined"] = "joined"
    parts: tuple[Annotated[Dinov2 | Siglip, Field(discriminator="kind")], ...] = Field(min_length=2)

    @property
    def patch(self) -> int:  # type: ignore[override]
        return math.lcm(*(part.patch for part in self.parts))

    @property
    def n_views(self) -> int:
        return sum(part.n_views for part in self.parts)

    def write(self, op: "Graph", image_size: int, precision: Precision) -> str:
        return op("Concat", *(part.write(op, image_size, precision) for part in self.parts), axis=1)

    def open_text(self, provider: Provider, precision: Precision) -> TextEncoder | None:
        """The last part's, so that texts compare with the end of the features."""
        return self.parts[-1].open_text(provider, precision)
