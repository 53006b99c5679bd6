"""What every backbone offers, running on ONNX Runtime."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from samovar_model.backbones.runtime import Precision, Session
from samovar_model.errors import InferenceError
from samovar_model.heads.base import Floats
from samovar_model.images import MAX_PIXELS, decode
from samovar_model.inputs import Box

Pixels = NDArray[np.uint8]
Run = Callable[[Iterable[Callable[[], Floats]]], list[Floats]]  # on the embedder's workers

# Raise this when decoding, resizing or a graph changes what an image's features are.
# Cached graphs and stored features are then made again.
PIPELINE_VERSION = 1


def preprocess(
    data: bytes, image_size: int, max_pixels: int = MAX_PIXELS, box: Box | None = None
) -> Pixels:
    """An image file as a backbone takes it, in training and serving alike: (H, W, 3)."""
    image = decode(data, min_side=image_size, max_pixels=max_pixels, box=box)
    square = image.resize((image_size, image_size), Image.Resampling.BICUBIC, reducing_gap=3)
    return np.asarray(square)


@dataclass(frozen=True)
class Backbone:
    """An image goes through `prepare` and `embed` once, and through `finish` for each task."""

    session: Session
    image_size: int
    precision: Precision
    fingerprint: str

    inputs: ClassVar[set[str]] = {"pixels"}
    cache_mb: ClassVar[int] = 64  # for embeddings, unless the user says otherwise
    task_conditioned: ClassVar[bool] = False
    reads_text: ClassVar[bool] = False
    explains: ClassVar[bool] = False

    @property
    def provider(self) -> str:
        return str(self.session.get_providers()[0])

    def prepare(self, data: bytes, box: Box | None, max_pixels: int) -> NDArray[Any]:
        return preprocess(data, self.image_size, max_pixels, box)

    def embed(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """The part of the work on a batch of prepared images that does not depend on the task."""
        return self._run(pixels=pixels)

    def finish(self, values: Sequence[NDArray[Any]], task: Floats | None, run: Run) -> Floats:
        """The rest of it: from what `embed` gave to each whole image's features (B, D)."""
        return np.stack(values)

    def _run(self, **inputs: NDArray[Any]) -> Floats:
        try:
            features: Floats = self.session.run(None, inputs)[0]
        except Exception as error:  # the runtime's errors share no base class
            raise InferenceError(f"The backbone failed: {error}") from error
        if not np.isfinite(features).all():
            raise InferenceError("The backbone gave features that are not finite.")
        return features


class ConditionedBackbone(Backbone):
    """With TEN (Oreshkin et al., 2018), `task` tunes the backbone; the first pass has none."""

    inputs: ClassVar[set[str]] = {"pixels", "task", "film"}
    task_conditioned: ClassVar[bool] = True

    def embed(self, pixels: NDArray[Any]) -> NDArray[Any]:
        return pixels

    def finish(self, values: Sequence[NDArray[Any]], task: Floats | None, run: Run) -> Floats:
        film = np.array(task is not None, np.float32)
        if task is None:
            (shape,) = (put.shape for put in self.session.get_inputs() if put.name == "task")
            task = np.zeros(shape, np.float32)
        batches = (np.stack(values[i : i + 8]) for i in range(0, len(values), 8))
        return np.concat(run(partial(self._run, pixels=b, task=task, film=film) for b in batches))


def fingerprint_of(*parts: object) -> str:
    return hashlib.sha256(repr((PIPELINE_VERSION, parts)).encode()).hexdigest()[:16]
