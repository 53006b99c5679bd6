"""What a bundle or a recipe says of its backbone, and how that becomes one that runs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict

from samovar_model.backbones import hub, runtime
from samovar_model.backbones.base import Backbone, ConditionedBackbone, fingerprint_of
from samovar_model.backbones.runtime import Arithmetic, Device, Precision
from samovar_model.errors import InferenceError, ModelError

if TYPE_CHECKING:
    import onnx

BACKBONE_FILE = "backbone.onnx"

Checksums: TypeAlias = Mapping[str, str]  # the SHA-256 of a bundle's files, by name


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class BackboneSpec(Record, ABC):
    """A backbone that does not train. Its methods' `folder` is the bundle's."""

    files: ClassVar[tuple[str, ...]] = ()  # that it keeps in that folder
    patch: ClassVar[int] = 1  # the image's side is a multiple of this

    @property
    def n_views(self) -> int:
        return 1

    @property
    def is_one_pass(self) -> bool:
        """Whether one run of one graph is all that a model does with an image, in any task."""
        return True

    def open(
        self,
        folder: Path,
        image_size: int,
        device: Device,
        arithmetic: Arithmetic,
        checksums: Checksums | None = None,
    ) -> Backbone:
        """Make it ready to run. CUDA has to run an image, since cuDNN only loads then."""
        checksums = checksums or {name: hub.sha256(folder / name) for name in self.files}
        backbone = self.load(folder, image_size, device, arithmetic, checksums)
        if backbone.provider == runtime.CUDA.name:
            try:
                backbone.try_one_image()
            except InferenceError as error:
                if device != "auto":
                    raise runtime.cuda_refusal(f"{error} {runtime.CUDA_ADVICE}") from error
                return self.load(folder, image_size, "cpu", arithmetic, checksums)
        return backbone

    @abstractmethod
    def load(
        self,
        folder: Path,
        image_size: int,
        device: Device,
        arithmetic: Arithmetic,
        checksums: Checksums,
    ) -> Backbone: ...

    @abstractmethod
    def standard_graph(
        self, folder: Path, image_size: int, precision: Precision
    ) -> "onnx.ModelProto":
        """Its graph, from `pixels` to `features`, with no operator that only ONNX Runtime has."""


class OnnxFile(BackboneSpec):
    """A backbone in the bundle: uint8 `pixels` (B, H, W, 3) to `features` (B, D).

    With TEN it also takes `task` (D,) and `film`, a scalar that is 0 in the first pass, else 1.
    """

    kind: Literal["onnx"] = "onnx"
    task_conditioned: bool

    files: ClassVar[tuple[str, ...]] = (BACKBONE_FILE,)

    @property
    def is_one_pass(self) -> bool:
        return not self.task_conditioned

    def load(
        self,
        folder: Path,
        image_size: int,
        device: Device,
        arithmetic: Arithmetic,
        checksums: Checksums,
    ) -> Backbone:
        graph = folder / BACKBONE_FILE
        session = runtime.open_session(graph, runtime.choose_provider(device))
        kind = ConditionedBackbone if self.task_conditioned else Backbone
        if {put.name for put in session.get_inputs()} != kind.inputs:
            raise ModelError(f"{graph} must take {sorted(kind.inputs)}.", code="damaged_model")
        (shape,) = (put.shape for put in session.get_inputs() if put.name == "pixels")
        size = [] if shape[1:3] == [image_size] * 2 else [image_size]  # unless the graph fixes it
        return kind(session, image_size, "float32", fingerprint_of(checksums[BACKBONE_FILE], *size))

    def standard_graph(
        self, folder: Path, image_size: int, precision: Precision
    ) -> "onnx.ModelProto":
        """The file as it is, with whichever operators its author chose."""
        import onnx

        return onnx.load(folder / BACKBONE_FILE)
