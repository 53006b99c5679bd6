"""The whole job, in process: image files in, predictions out."""

import hashlib
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self, TypeVar

from cachetools import LRUCache, cached
from pydantic import BaseModel, PositiveInt, StrictBytes, ValidationError

from samovar_model.backbones import Arithmetic, open_backbone
from samovar_model.bundle import Bundle
from samovar_model.classifier import Classifier
from samovar_model.embedder import Embedder, Outcome, Stats
from samovar_model.embedding import Embedding, require
from samovar_model.errors import InputError, first_cause
from samovar_model.images import MAX_PIXELS
from samovar_model.results import Classification, ModelInfo, Options
from samovar_model.runtime import Device

_DEFAULTS = Options()
_Arguments = TypeVar("_Arguments", bound=BaseModel)


class _Machine(BaseModel):
    device: Device
    precision: Arithmetic
    threads: PositiveInt | None


class _Episode(Options, coerce_numbers_to_str=True):
    support: list[tuple[str, StrictBytes]]
    queries: list[StrictBytes]


def _checked(kind: type[_Arguments], **arguments: object) -> _Arguments:
    try:
        return kind.model_validate(arguments)
    except ValidationError as error:
        raise InputError(first_cause(error)) from None  # pydantic's message would quote an image


class Predictor:
    """A loaded model. It keeps no request's state, and any number of threads may call it.

    `classify`, `info` and `close` are public. `embed`, `fit` and `stats` serve Samovar's own
    packages, and may change.
    """

    def __init__(
        self,
        model: str | Path = "default",
        *,
        device: Device = "auto",
        precision: Arithmetic = "auto",
        threads: int | None = None,
        cache_mb: int = 64,
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        _checked(_Machine, device=device, precision=precision, threads=threads)
        self._bundle = Bundle.load(model)
        backbone = open_backbone(self._bundle, device, precision)
        self._embedder = Embedder(
            backbone, threads=threads, cache_mb=cache_mb, max_pixels=max_pixels
        )
        classifiers = LRUCache[object, Classifier](cache_mb * 2**19, lambda c: c.nbytes)
        self._fit = cached(classifiers, _support_key, threading.Lock())(self._new_classifier)
        self.info = ModelInfo(
            name=self._bundle.manifest.name,
            fingerprint=backbone.fingerprint,
            provider=backbone.provider,
            precision=backbone.precision,
            image_size=backbone.image_size,
            threads=self._embedder.threads,
        )

    def classify(
        self,
        support: Iterable[tuple[str, bytes]],
        queries: Iterable[bytes],
        *,
        n_samples: int = _DEFAULTS.n_samples,
        seed: int = _DEFAULTS.seed,
        coverage: float = _DEFAULTS.coverage,
        novelty_threshold: float = _DEFAULTS.novelty_threshold,
    ) -> Classification:
        """Classify images, given (label, image) pairs as examples. An image is a file's bytes."""
        episode = _checked(
            _Episode,
            support=support,
            queries=queries,
            n_samples=n_samples,
            seed=seed,
            coverage=coverage,
            novelty_threshold=novelty_threshold,
        )
        labels = [label for label, _ in episode.support]
        outcomes = self.embed([image for _, image in episode.support] + episode.queries)
        classifier = self.fit(labels, require(outcomes[: len(labels)], "/support/{}/image"))
        return classifier.predict(require(outcomes[len(labels) :], "/queries/{}/image"), episode)

    def embed(
        self, images: Sequence[bytes], *, cancelled: threading.Event | None = None
    ) -> list[Outcome]:
        return self._embedder.embed(images, cancelled=cancelled)

    def fit(self, labels: Sequence[str], embeddings: Sequence[Embedding]) -> Classifier:
        return self._fit(labels, embeddings)

    def stats(self) -> Stats:
        return self._embedder.stats()

    def close(self) -> None:
        self._embedder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _new_classifier(self, labels: Sequence[str], embeddings: Sequence[Embedding]) -> Classifier:
        return Classifier(self._bundle, self._embedder.backbone, labels, embeddings)


def _support_key(labels: Sequence[str], embeddings: Sequence[Embedding]) -> object:
    """Values count too: a saved example may have been embedded from a downsized copy."""
    content = hashlib.sha256()
    for embedding in embeddings:
        content.update(embedding.digest + embedding.values.tobytes())
    return tuple(labels), content.digest()
