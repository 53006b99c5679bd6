"""A backbone that keeps every patch of a picture, and enough of the picture to look again.

Shapes: K layers that are read, P patches in R rows and C columns, D channels.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field, PositiveInt

from samovar_model.backbones import hub, runtime
from samovar_model.backbones.base import Backbone, Run, fingerprint_of, record
from samovar_model.backbones.pretrained import Dinov2
from samovar_model.backbones.runtime import Arithmetic, Device, Precision, Session
from samovar_model.backbones.specs import Checksums
from samovar_model.errors import InputError
from samovar_model.heads.base import Floats
from samovar_model.images import decode
from samovar_model.images.geometry import WHOLE, Box
from samovar_model.inputs import Embedding

if TYPE_CHECKING:
    import onnx

Patches = NDArray[np.int8]  # unit vectors, times `LENGTH`

METRICS_FILE = "metrics.safetensors"
LENGTH = 256
_LARGEST = 63  # of a patch's entries; without VNNI, larger ones would overflow the search
_SEARCHED_AT_ONCE = 1024
_KEPT_ZOOM = 3  # the kept picture has up to this many times the resolution that is scanned
_KEPT_BYTES = 640_000
_MARGIN = 1.15  # a closer look's sides, over its box's
_SURROUNDINGS = 2.5  # the kept picture's sides, likewise


class Scan(NamedTuple):
    """What an embedding of this backbone holds."""

    features: Floats  # of the box if there is one, else as `whole`
    whole: Floats  # the features of the whole image
    patches: Patches  # (K, R, C, D), of the whole image
    box: NDArray[np.float64]  # (4,)
    kept: NDArray[np.uint8]  # a JPEG file of the box's surroundings

    @classmethod
    def of(cls, embedding: Embedding) -> Self:
        return cls(*embedding.values[0])

    @property
    def region(self) -> Box:
        left, top, right, bottom = self.box.tolist()
        return left, top, right, bottom

    @property
    def surroundings(self) -> Box:
        return _grown(self.region, _SURROUNDINGS)

    @property
    def is_boxed(self) -> bool:
        return self.region != WHOLE

    def picture(self) -> Image.Image:
        return Image.open(BytesIO(self.kept.tobytes()))


def features_only(features: Iterable[Floats]) -> list[Embedding]:
    """Embeddings that are only good for `PatchBackbone.finish`."""
    return [Embedding(b"", record(features=row)) for row in features]


@dataclass(frozen=True)
class PatchBackbone(Backbone):
    spec: "Dinov2Patches"
    search: Session
    flaw: Floats  # (D,), see `flaw_likeness`

    cache_mb: ClassVar[int] = 256
    keeps_patches: ClassVar[bool] = True

    @property
    def wants_batches(self) -> bool:
        return False  # pictures differ in shape

    @property
    def n_patches(self) -> int:
        """At most, in an image."""
        return (self.image_size // self.spec.patch) ** 2

    def embedding_bytes(self, n_features: int) -> int:
        """Its patches, two sets of features, its box and its picture."""
        patches, views = len(self.spec.layers) * self.n_patches, 2 * self.spec.n_views
        return self.spec.width * (patches + 4 * views) + 32 + _KEPT_BYTES

    def prepare(self, data: bytes, box: Box | None, max_pixels: int) -> NDArray[Any]:
        side = _KEPT_ZOOM * self.image_size
        if box in (None, WHOLE):
            whole = kept = decode(data, min_side=side, max_pixels=max_pixels)
        else:
            whole = decode(data, min_side=self.image_size, max_pixels=max_pixels)
            surroundings = _grown(box or WHOLE, _SURROUNDINGS)
            kept = decode(data, min_side=side, max_pixels=max_pixels, box=surroundings)
        box_array = np.array(box or WHOLE, np.float64)
        return record(pixels=self._to_grid(whole), box=box_array, kept=_compressed(kept, side**2))

    def embed(self, pixels: NDArray[Any]) -> NDArray[Any]:
        whole_pixels, box, kept = pixels.reshape(1)[0]
        whole, patches = self._read(whole_pixels)
        scan = Scan(whole, whole, patches, box, kept)
        if scan.is_boxed:
            scan = scan._replace(features=self._look(scan, scan.region))
        return record(**scan._asdict())[None]

    def finish(self, values: Sequence[NDArray[Any]], task: Floats | None, run: Run) -> Floats:
        return np.concat([value["features"] for value in values])

    def patches(self, picture: Image.Image) -> Patches:
        """(K, R, C, D)"""
        return self._read(self._to_grid(picture))[1]

    def look(self, scan: Scan, box: Box) -> Floats:
        """The features of a part of the image, which lies within the scan's surroundings."""
        return scan.features if scan.is_boxed and box == scan.region else self._look(scan, box)

    def _look(self, scan: Scan, box: Box) -> Floats:
        picture, extent = scan.picture(), np.reshape(scan.surroundings, (2, 2))
        corners = (np.reshape(_grown(box, _MARGIN), (2, 2)) - extent[0]) / (extent[1] - extent[0])
        left, top, right, bottom = (corners.clip(0, 1) * picture.size).ravel().tolist()
        size = self.spec.look_size, self.spec.look_size
        part = picture.resize(size, Image.Resampling.BICUBIC, (left, top, right, bottom))
        return self._read(np.asarray(part))[0]

    def nearest(self, known: Patches, asked: Patches) -> Floats:
        """For each of the patches `asked` (P, D), its largest cosine with the `known` (M, D)."""
        columns = np.ascontiguousarray(asked.T)
        blocks = (known[i : i + _SEARCHED_AT_ONCE] for i in range(0, len(known), _SEARCHED_AT_ONCE))
        best = [
            runtime.run(self.search, known=block.view(np.uint8) + np.uint8(128), asked=columns)
            for block in blocks
        ]
        return np.asarray(np.max(best, axis=0) / LENGTH**2, np.float32)

    def flaw_likeness(self, grid: Patches) -> Floats:
        """A map (R, C): about 0 on an ordinary patch, and 1 on a plain crack or pit."""
        return np.asarray(grid[-1] @ self.flaw / LENGTH).clip(min=0)

    def _to_grid(self, picture: Image.Image) -> NDArray[np.uint8]:
        """Resize to as many patches as a square of `image_size` has, keeping the shape."""
        patch, most = self.spec.patch, self.n_patches
        rows = min(max(round(math.sqrt(most * picture.height / picture.width)), 1), most)
        size = most // rows * patch, rows * patch
        return np.asarray(picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=3))

    def _read(self, pixels: NDArray[np.uint8]) -> tuple[Floats, Patches]:
        (output,) = self._run(pixels=pixels[None])
        rows, columns = (side // self.spec.patch for side in pixels.shape[:2])
        n_features = self.spec.n_views * self.spec.width
        patches = output[n_features:].reshape(-1, rows, columns, self.spec.width)
        levels = np.rint(patches * LENGTH).clip(-_LARGEST, _LARGEST).astype(np.int8)
        return output[:n_features].copy(), levels


class Dinov2Patches(Dinov2):
    """DINOv2, giving the patches of some layers beside the views.

    `METRICS_FILE` holds `metrics`, a matrix for each layer by which its patches are multiplied,
    and `flaw`, the direction in which a crack or a pit moves a patch of the last of them.
    """

    kind: Literal["dinov2-patches"] = "dinov2-patches"  # type: ignore[assignment]
    width: PositiveInt
    layers: tuple[Annotated[int, Field(ge=1, le=12)], ...] = Field(min_length=1)
    look_size: PositiveInt = Field(multiple_of=14)  # a closer look is a square of this side

    files: ClassVar[tuple[str, ...]] = (METRICS_FILE,)

    @property
    def is_one_pass(self) -> bool:
        return False

    def load(
        self,
        folder: Path,
        image_size: int,
        device: Device,
        arithmetic: Arithmetic,
        checksums: Checksums,
    ) -> PatchBackbone:
        provider, precision = runtime.choose(device, arithmetic)
        metrics = folder / METRICS_FILE
        fingerprint = fingerprint_of(
            self.model_dump_json(), checksums[METRICS_FILE], image_size, precision
        )
        graph = hub.cached_graph(fingerprint, lambda: self._build(metrics, image_size, precision))
        search = hub.cached_graph(fingerprint_of("search"), _build_search)
        session = runtime.open_session(graph, provider)
        return PatchBackbone(
            session,
            image_size,
            precision,
            fingerprint,
            self,
            runtime.open_session(search, runtime.CPU),
            hub.Weights(metrics)["flaw"],
            own_graph=graph,
        )

    def standard_graph(
        self, folder: Path, image_size: int, precision: Precision
    ) -> "onnx.ModelProto":
        raise InputError(
            "A model that searches patches cannot be exported. The model 'default' can.",
            code="unsupported",
        )

    def _build(self, metrics: Path, image_size: int, precision: Precision) -> bytes:
        from samovar_model.backbones.graphs.patches import PatchBuilder

        weights = hub.download_weights(self.repository, self.revision, self.sha256)
        model = PatchBuilder(self, weights, precision).model(
            image_size, hub.Weights(metrics)["metrics"]
        )
        return bytes(model.SerializeToString())


def _build_search() -> bytes:
    from samovar_model.backbones.graphs.patches import search_graph

    return bytes(search_graph().SerializeToString())


def _grown(box: Box, factor: float) -> Box:
    left, top, right, bottom = box
    across, down = (right - left) * (factor - 1) / 2, (bottom - top) * (factor - 1) / 2
    return max(left - across, 0), max(top - down, 0), min(right + across, 1), min(bottom + down, 1)


def _compressed(picture: Image.Image, most_pixels: int) -> NDArray[np.uint8]:
    """A JPEG file of at most `_KEPT_BYTES`."""
    longest = min(max(picture.size) * math.sqrt(most_pixels / math.prod(picture.size)), 2**15)
    picture = picture.copy()
    while True:
        picture.thumbnail((longest, longest))
        file = BytesIO()
        picture.save(file, "JPEG", quality=92, subsampling=0)
        if file.tell() <= _KEPT_BYTES:
            return np.frombuffer(file.getvalue(), np.uint8)
        longest = max(picture.size) * 0.95 * math.sqrt(_KEPT_BYTES / file.tell())
