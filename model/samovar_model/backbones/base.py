"""What every backbone offers, running on ONNX Runtime."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from samovar_model.backbones import runtime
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
    # The session's file, if we wrote it. Ours give the same bits on any number of threads.
    own_graph: Path | None = field(default=None, kw_only=True)

    inputs: ClassVar[set[str]] = {"pixels"}
    cache_mb: ClassVar[int] = 64  # for embeddings, unless the user says otherwise
    task_conditioned: ClassVar[bool] = False
    reads_text: ClassVar[bool] = False
    keeps_patches: ClassVar[bool] = False

    @property
    def provider(self) -> str:
        return str(self.session.get_providers()[0])

    @property
    def wants_batches(self) -> bool:
        """A GPU does, unless the graph's author fixed it at one image."""
        return self.provider == runtime.CUDA.name and self.session.get_inputs()[0].shape[0] != 1

    def on_threads(self, threads: int) -> Self:
        """A twin that spreads one image over several cores, where that changes no answer."""
        graph = self.own_graph  # gone, if the cache folder has been emptied since the start
        if threads == 1 or not (graph and graph.exists()) or self.provider != runtime.CPU.name:
            return self
        return replace(self, session=runtime.open_session(graph, runtime.CPU, threads))

    def embedding_bytes(self, n_features: int) -> int:
        """The most that `embed` gives for one image."""
        return 4 * n_features

    def prepare(self, data: bytes, box: Box | None, max_pixels: int) -> NDArray[Any]:
        return preprocess(data, self.image_size, max_pixels, box)

    def embed(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """The part of the work on a batch of prepared images that does not depend on the task."""
        return self._run(pixels=pixels)

    def finish(self, values: Sequence[NDArray[Any]], task: Floats | None, run: Run) -> Floats:
        """The rest of it: from what `embed` gave to each whole image's features (B, D)."""
        return np.stack(values)

    def embed_text(self, text: str) -> Floats:
        """Where it `reads_text`: a unit vector (T,), to compare with an image's last T features."""
        raise InferenceError("This backbone reads no text.")

    def reads_all_of(self, text: str) -> bool:
        """Whether `embed_text` reaches the end of this text."""
        return False

    def try_one_image(self) -> Floats:
        """Take a picture through every step, and give its features (1, D)."""
        file = BytesIO()
        Image.linear_gradient("L").resize((32, 32)).save(file, "BMP")
        (values,) = self.embed(self.prepare(file.getvalue(), None, 32 * 32)[None])
        return self.finish([values], None, lambda steps: [step() for step in steps])

    def _run(self, **inputs: NDArray[Any]) -> Floats:
        return runtime.run(self.session, **inputs)


class ConditionedBackbone(Backbone):
    """With TEN (Oreshkin et al., 2018), `task` tunes the backbone; the first pass has none."""

    inputs: ClassVar[set[str]] = {"pixels", "task", "film"}
    task_conditioned: ClassVar[bool] = True

    def embedding_bytes(self, n_features: int) -> int:
        return 3 * self.image_size**2

    def embed(self, pixels: NDArray[Any]) -> NDArray[Any]:
        return pixels

    def finish(self, values: Sequence[NDArray[Any]], task: Floats | None, run: Run) -> Floats:
        film = np.array(task is not None, np.float32)
        if task is None:
            (shape,) = (put.shape for put in self.session.get_inputs() if put.name == "task")
            task = np.zeros(shape, np.float32)
        batches = (np.stack(values[i : i + 8]) for i in range(0, len(values), 8))
        return np.concat(run(partial(self._run, pixels=b, task=task, film=film) for b in batches))


def record(**arrays: NDArray[Any]) -> NDArray[np.void]:
    """Arrays of any shapes and types as one, (1,), which an embedding can hold."""
    fields = [(name, array.dtype, array.shape) for name, array in arrays.items()]
    return np.array([tuple(arrays.values())], fields)


def fingerprint_of(*parts: object) -> str:
    return hashlib.sha256(repr((PIPELINE_VERSION, parts)).encode()).hexdigest()[:16]
