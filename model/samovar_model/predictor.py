"""The one way through, for the server, the command line and you: embed, fit, classify."""

import hashlib
import threading
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
from pydantic import BaseModel

from samovar_model.backbones import Device
from samovar_model.backbones.embedder import Stats
from samovar_model.backbones.runtime import Arithmetic
from samovar_model.classifier import Classifier
from samovar_model.errors import InputError
from samovar_model.heads import Floats
from samovar_model.images import MAX_PIXELS
from samovar_model.inference.cache import FitCache
from samovar_model.inference.labels import composed
from samovar_model.inference.suggestion import suggest
from samovar_model.inputs import (
    AnyExample,
    AnyQuery,
    Embedding,
    Example,
    Query,
    as_examples,
    as_queries,
    checked,
    require,
)
from samovar_model.model import Machine, Model
from samovar_model.results import DEFAULTS, Classification, Suggestion

Classes: TypeAlias = Mapping[str, str | None] | Iterable[str]  # labels, with any descriptions


class Predictor:
    """A loaded model. It keeps no request's state, and any number of threads may call it.

    A call that is given an event as `cancelled` raises a `SamovarError` soon after it is set.
    `fit`'s `key`, `fitted`, `check` and `stats` serve Samovar's own packages, and may change.
    """

    def __init__(
        self,
        model: str | Path = "default",
        *,
        device: Device = "auto",
        precision: Arithmetic = "auto",
        threads: int | None = None,
        cache_mb: int | None = None,
        fit_cache_mb: int = 512,
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        machine = checked(
            Machine,
            device=device,
            precision=precision,
            threads=threads,
            cache_mb=cache_mb,
            max_pixels=max_pixels,
        )
        self._model = Model(model, machine)
        self._embedder = self._model.embedder
        self._fits = FitCache[Classifier](fit_cache_mb * 2**20, lambda fitted: fitted.nbytes)
        self.info = self._model.info

    def embed(self, images: Iterable[AnyQuery]) -> Floats:
        """The backbone's features of images, (n, D). An image is a file's bytes, or a `Query`."""
        if embeddings := require(self.embed_each(images), "queries"):
            return self._embedder.features(embeddings)
        return np.empty((0, self._model.n_features), np.float32)

    def embed_each(
        self, images: Iterable[AnyQuery | Example], *, cancelled: threading.Event | None = None
    ) -> list[Embedding | InputError]:
        """For each image, why it cannot be read, or an embedding that can stand in for it."""
        return self._embedder.embed(as_queries(images), cancelled)

    def fit(
        self,
        support: Iterable[AnyExample] = (),
        *,
        classes: Classes = (),
        use_names: bool = True,
        key: Hashable = None,
        cancelled: threading.Event | None = None,
    ) -> Classifier:
        """Make a classifier of examples, each a (label, bytes) pair or an `Example`.

        For a model that reads text, `classes` describes classes, or names those with no examples.
        Fits are cached by their content or, if it is given, by `key`, which then has to cover
        every other argument, and `support` is only read on a miss.
        """
        descriptions = _described(classes)

        def embedded() -> tuple[list[Example], list[Embedding]]:
            examples = as_examples(support)
            self._check_classes(examples, descriptions, use_names)
            return examples, require(self._embedder.embed(examples, cancelled), "support")

        def make(examples: list[Example], embeddings: list[Embedding]) -> Classifier:
            return Classifier(self._model, examples, embeddings, descriptions, use_names, cancelled)

        if key is not None:
            return self._fits.get_or_make(("named", key), lambda: make(*embedded()), cancelled)
        examples, embeddings = embedded()
        content = (_content(examples, embeddings), *descriptions.items(), use_names)
        return self._fits.get_or_make(
            content, lambda: make(examples, embeddings), cancelled, passing=True
        )

    def fitted(self, key: Hashable) -> Classifier | None:
        """The classifier that was fitted under this key, while the cache has it."""
        return self._fits.get(("named", key))

    def classify(
        self,
        support: Iterable[AnyExample],
        queries: Iterable[AnyQuery],
        *,
        classes: Classes = (),
        use_names: bool = True,
        n_samples: int = DEFAULTS.n_samples,
        seed: int = DEFAULTS.seed,
        coverage: float = DEFAULTS.coverage,
        novelty_threshold: float = DEFAULTS.novelty_threshold,
        thresholds: Mapping[str, float] | None = None,
        explain: bool = False,
        cancelled: threading.Event | None = None,
    ) -> Classification:
        """`fit`, then `Classifier.classify`."""
        examples, asked, described = as_examples(support), as_queries(queries), _described(classes)
        self._check_classes(examples, described, use_names)
        self._model.check_can(explain=explain)
        examples, asked = self._embed_both(examples, asked, cancelled)
        classifier = self.fit(examples, classes=described, use_names=use_names, cancelled=cancelled)
        return classifier.classify(
            asked,
            n_samples=n_samples,
            seed=seed,
            coverage=coverage,
            novelty_threshold=novelty_threshold,
            thresholds=thresholds,
            explain=explain,
            cancelled=cancelled,
        )

    def suggest(
        self,
        support: Iterable[AnyExample],
        queries: Iterable[AnyQuery],
        *,
        count: int = 10,
        classes: Classes = (),
        use_names: bool = True,
        cancelled: threading.Event | None = None,
    ) -> list[Suggestion]:
        """As `Classifier.suggest`, but the support set may be empty."""
        examples, asked, described = as_examples(support), as_queries(queries), _described(classes)
        examples, asked = self._embed_both(examples, asked, cancelled)
        if examples or (described and use_names and self.info.reads_text):
            fitted = self.fit(examples, classes=described, use_names=use_names, cancelled=cancelled)
            return fitted.suggest(asked, count=count, cancelled=cancelled)
        embeddings = require(self._embedder.embed(asked, cancelled), "queries")
        picks = suggest(
            np.ones(len(asked)),
            lambda indices: self._model.describe([embeddings[i] for i in indices], cancelled),
            None,
            count,
            cancelled,
        )
        return [Suggestion(index=index, id=asked[index].id) for index in picks]

    def check(self) -> None:
        """Run one image through the backbone, and raise `InferenceError` if it fails."""
        self._model.try_one_image()

    def stats(self) -> Stats:
        return self._embedder.stats()

    def close(self) -> None:
        self._embedder.close()
        self._fits.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _embed_both(
        self, examples: list[Example], queries: list[Query], cancelled: threading.Event | None
    ) -> tuple[list[Example], list[Query]]:
        """In one call, so that no core idles between the support set and the queries."""
        outcomes = self.embed_each([*examples, *queries], cancelled=cancelled)
        support = require(outcomes[: len(examples)], "support")
        asked = require(outcomes[len(examples) :], "queries")
        return (
            [replace(item, image=image) for item, image in zip(examples, support, strict=True)],
            [replace(item, image=image) for item, image in zip(queries, asked, strict=True)],
        )

    def _check_classes(
        self, examples: Sequence[Example], descriptions: Mapping[str, str | None], use_names: bool
    ) -> None:
        if not examples and not descriptions:
            raise InputError("The support set is empty.", code="no_support", pointer="/support")
        shown = {composed(example.label) for example in examples}
        unshown = [label for label in descriptions if composed(label) not in shown]
        if unshown and not use_names:
            raise InputError(
                f"The class {unshown[0][:100]!r} has no examples, and names are turned off.",
                code="no_support",
                pointer="/classes",
            )
        self._model.check_can(read_text=use_names and bool(unshown or any(descriptions.values())))


class _Classes(BaseModel, coerce_numbers_to_str=True):
    classes: dict[str, str | None]


def _described(classes: Classes) -> dict[str, str | None]:
    listed = isinstance(classes, Iterable) and not isinstance(classes, Mapping | str)
    return checked(_Classes, classes=dict.fromkeys(classes) if listed else classes).classes


def _content(examples: Sequence[Example], embeddings: Sequence[Embedding]) -> bytes:
    """Values count too: a saved example may have been embedded from a downsized copy."""
    content = hashlib.sha256(ascii([(e.label, e.file, e.id) for e in examples]).encode())
    for embedding in embeddings:
        content.update(embedding.digest + embedding.values.tobytes())
    return content.digest()
