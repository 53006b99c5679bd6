"""The embedder's workers, as one call sees them."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, cast

from samovar_model.backbones import Embedder
from samovar_model.backbones.patches import PatchBackbone, Scan, features_only
from samovar_model.images.geometry import Box
from samovar_model.inputs import Embedding

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class Workers:
    embedder: Embedder
    cancelled: threading.Event | None

    @property
    def backbone(self) -> PatchBackbone:
        return cast(PatchBackbone, self.embedder.backbone)

    def map(self, step: Callable[[T], U], items: Iterable[T]) -> list[U]:
        return self.embedder.run((partial(step, item) for item in items), self.cancelled)

    def look(self, scans: Sequence[Scan], boxes: Sequence[Box]) -> list[Embedding]:
        """A closer look at a box in each image, for a `WholeImageFit` to read."""

        def features(index: int) -> Embedding:
            scan, box = scans[index], boxes[index]
            return features_only(
                scan.features if box == scan.region else self.backbone.look(scan, box)
            )

        return self.map(features, range(len(scans)))
