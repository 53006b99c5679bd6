"""Two backbones in turn: every image meets the small one, and only some meet the large one."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, cast

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from samovar_model.backbones.base import Pixels, Run, fingerprint_of, record
from samovar_model.backbones.pretrained import Dinov2, Joined, Siglip
from samovar_model.backbones.runtime import Arithmetic, Device
from samovar_model.backbones.specs import Checksums
from samovar_model.backbones.text import ReadingBackbone
from samovar_model.heads.base import Floats
from samovar_model.inputs import Embedding

_REMEMBERED = 10_000  # images' late features, 3 kB each


def early_only(embeddings: Sequence[Embedding]) -> list[Embedding]:
    """Without their pixels, so that `finish` gives only the small backbone's features."""
    return [Embedding(each.digest, record(early=each.values["early"][0])) for each in embeddings]


@dataclass(frozen=True)
class StagedBackbone(ReadingBackbone):
    """An embedding holds the small backbone's features, and the pixels for the large one."""

    late: Callable[[Pixels], Floats]  # (1, H, W, 3) to (1, D)

    cache_mb: ClassVar[int] = 256

    def embedding_bytes(self, n_features: int) -> int:
        return 4 * n_features + 3 * self.image_size**2

    def embed(self, pixels: NDArray[Any]) -> NDArray[Any]:
        pairs = zip(self._run(pixels=pixels), pixels, strict=True)
        return np.stack([record(early=features, pixels=image) for features, image in pairs])

    def finish(self, values: Sequence[NDArray[Any]], task: Floats | None, run: Run) -> Floats:
        early = np.concat([value["early"] for value in values])
        if "pixels" not in (values[0].dtype.names or ()):
            return early
        late = run(partial(self.late, value["pixels"]) for value in values)
        return np.hstack([early, np.concat(late)])


class Staged(Joined):
    """The features of `Joined`, of which the second part is computed only on demand."""

    kind: Literal["staged"] = "staged"  # type: ignore[assignment]
    parts: tuple[Dinov2, Siglip]
    first: str  # the shipped model, on the first part alone, that is asked first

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
    ) -> StagedBackbone:
        early, late = (
            part.load(folder, image_size, device, arithmetic, checksums) for part in self.parts
        )
        remember = cached(LRUCache(_REMEMBERED), _digest, threading.Lock())
        return StagedBackbone(
            early.session,
            image_size,
            early.precision,
            fingerprint_of(early.fingerprint, late.fingerprint),
            cast(ReadingBackbone, late).encoder,
            remember(lambda pixels: late.embed(pixels).copy()),  # a view would pin its buffer
            own_graph=early.own_graph,
        )


def _digest(pixels: Pixels) -> bytes:
    return hashlib.sha256(pixels.tobytes()).digest()
