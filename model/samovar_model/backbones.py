"""A bundle's backbone, running on ONNX Runtime."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from samovar_model import hub, runtime
from samovar_model.bundle import BACKBONE_FILE, Bundle, Dinov2
from samovar_model.errors import InferenceError, ModelError
from samovar_model.heads.base import Floats, class_means
from samovar_model.images import MAX_PIXELS, decode
from samovar_model.runtime import Device, Precision, Session

Pixels = NDArray[np.uint8]
Encode = Callable[[Sequence[NDArray[Any]]], Floats]
Arithmetic = Literal["auto", "float32", "int8"]

# Raise this when decoding, resizing or the DINOv2 graph changes what an image's features are.
# Cached graphs and stored features are then made again.
PIPELINE_VERSION = 1


def preprocess(data: bytes, image_size: int, max_pixels: int = MAX_PIXELS) -> Pixels:
    """An image file as a backbone takes it, in training and serving alike: (H, W, 3)."""
    image = decode(data, min_side=image_size, max_pixels=max_pixels)
    square = image.resize((image_size, image_size), Image.Resampling.BICUBIC, reducing_gap=3)
    return np.asarray(square)


@dataclass(frozen=True)
class Backbone:
    session: Session
    image_size: int
    precision: Precision
    fingerprint: str

    @property
    def provider(self) -> str:
        return str(self.session.get_providers()[0])

    def embed(self, pixels: Pixels) -> NDArray[Any]:
        """The part of the work on images (B, H, W, 3) that does not depend on the task."""
        return self._run(pixels=pixels)

    def condition(self, support: Sequence[NDArray[Any]], members: Floats) -> Encode:
        """The rest of it: a function from what `embed` gave to this task's features (B, D)."""
        return np.stack

    def _run(self, **inputs: NDArray[Any]) -> Floats:
        try:
            features: Floats = self.session.run(None, inputs)[0]
        except Exception as error:  # the runtime's errors share no base class
            raise InferenceError(f"The backbone failed: {error}") from error
        if not np.isfinite(features).all():
            raise InferenceError("The backbone gave features that are not finite.")
        return features


class ConditionedBackbone(Backbone):
    """With TEN (Oreshkin et al., 2018) the support set tunes the backbone, in a first pass."""

    def embed(self, pixels: Pixels) -> NDArray[Any]:
        return pixels

    def condition(self, support: Sequence[NDArray[Any]], members: Floats) -> Encode:
        def encode(images: Sequence[Pixels], task: Floats, film: float) -> Floats:
            switch = np.array(film, np.float32)
            batches = (np.stack(images[i : i + 8]) for i in range(0, len(images), 8))
            return np.concatenate([self._run(pixels=b, task=task, film=switch) for b in batches])

        (shape,) = (put.shape for put in self.session.get_inputs() if put.name == "task")
        means, _ = class_means(encode(support, np.zeros(shape, np.float32), 0), members)
        task = means.mean(0)
        return lambda images: encode(images, task, 1)


def open_backbone(bundle: Bundle, device: Device, arithmetic: Arithmetic) -> Backbone:
    spec, image_size = bundle.manifest.backbone, bundle.manifest.image_size
    if isinstance(spec, Dinov2):
        return open_dinov2(spec, image_size, device, arithmetic)
    session = runtime.open_session(bundle.folder / BACKBONE_FILE, runtime.choose_provider(device))
    kind = ConditionedBackbone if spec.task_conditioned else Backbone
    return kind(session, image_size, "float32", _fingerprint(bundle.checksums[BACKBONE_FILE]))


def open_dinov2(
    spec: Dinov2, image_size: int, device: Device = "auto", arithmetic: Arithmetic = "auto"
) -> Backbone:
    if arithmetic == "int8" and device == "cuda":
        raise ModelError("int8 runs on the CPU only; on CUDA, choose auto or float32.")
    provider = runtime.choose_provider("cpu" if arithmetic == "int8" else device)
    precision: Precision = "float32"
    if arithmetic == "auto":
        precision = runtime.fastest_precision(provider)
    elif arithmetic == "int8":
        precision = runtime.integer_precision()
    fingerprint = _fingerprint(spec.model_dump_json(), image_size, precision)
    graph = hub.cached_graph(spec, image_size, precision, fingerprint)
    return Backbone(runtime.open_session(graph, provider), image_size, precision, fingerprint)


def _fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr((PIPELINE_VERSION, parts)).encode()).hexdigest()[:16]
