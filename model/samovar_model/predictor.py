"""The whole job, in process: image files in, predictions out."""

import hashlib
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from cachetools import LRUCache, cached
from pydantic import ValidationError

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


class Predictor:
    """A loaded model. It keeps no request's state, and any number of threads may call it.

    `classify`, `info` and `close` are public. The steps `embed` and `fit` serve Samovar's own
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
        """Classify image files, given (label, image file) pairs as examples."""
        try:
            options = Options(
                n_samples=n_samples,
                seed=seed,
                coverage=coverage,
                novelty_threshold=novelty_threshold,
            )
        except ValidationError as error:
            raise InputError(first_cause(error)) from error
        examples = list(support)
        outcomes = self.embed([*(image for _, image in examples), *queries])
        classifier = self.fit(
            [str(label) for label, _ in examples],
            require(outcomes[: len(examples)], "/support/{}/image"),
        )
        return classifier.predict(require(outcomes[len(examples) :], "/queries/{}/image"), options)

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
