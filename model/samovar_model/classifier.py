"""One support set, turned into a distribution over classifiers."""

import threading
from collections.abc import Iterator, Sequence

import numpy as np

from samovar_model.backbones import Backbone
from samovar_model.bundle import Bundle
from samovar_model.diagnosis import Diagnosis
from samovar_model.embedding import Embedding
from samovar_model.errors import CancelledError, InputError
from samovar_model.heads.base import Floats, unit
from samovar_model.novelty import Signals, novelty
from samovar_model.results import (
    Classification,
    Nearest,
    Options,
    Prediction,
    Uncertainty,
)
from samovar_model.sampling import Predictive, candidates, predictive
from samovar_model.suggestion import suggest
from samovar_model.support import Support, one_hot

_SCORES_AT_ONCE = 2**13  # queries × classes, each of which is drawn many times


class Classifier:
    """Immutable, so that any number of requests can share one."""

    def __init__(
        self,
        bundle: Bundle,
        backbone: Backbone,
        labels: Sequence[str],
        embeddings: Sequence[Embedding],
    ) -> None:
        if not labels:
            raise InputError("The support set is empty.", code="no_support", pointer="/support")
        self._name, self._head = bundle.manifest.name, bundle.manifest.head
        self._params = bundle.params
        self.labels = sorted(set(labels))

        # Sorted, so that the request's order cannot matter; and a repeat is no new evidence.
        first: dict[tuple[str, bytes], int] = {}
        for index, (label, embedding) in enumerate(zip(labels, embeddings, strict=True)):
            first.setdefault((label, embedding.digest), index)
        self._indices = [first[key] for key in sorted(first)]
        number = {label: n for n, label in enumerate(self.labels)}
        classes = np.array([number[labels[index]] for index in self._indices])

        values = [embeddings[index].values for index in self._indices]
        self._encode = backbone.condition(values, one_hot(classes))
        features = self._encode(values)  # (S, D)
        self._support = Support.of(self._head, self._params, features, classes)
        self._directions = unit(features)
        self._signals = Signals(self._support)
        self.warnings = Diagnosis(self._support, self.labels, self._indices).warnings()
        self.nbytes = 4 * features.nbytes  # roughly, for caches

    def predict(
        self,
        embeddings: Sequence[Embedding],
        options: Options | None = None,
        cancelled: threading.Event | None = None,
    ) -> Classification:
        options = options or Options()
        predictions: list[Prediction] = []
        for queries in self._features(embeddings):
            if cancelled and cancelled.is_set():
                raise CancelledError("The caller stopped waiting.")
            predictions += self._predict(queries, options)
        return Classification(
            model=self._name,
            labels=self.labels,
            n_samples=options.n_samples,
            seed=options.seed,
            warnings=self.warnings,
            predictions=predictions,
        )

    def suggest(self, embeddings: Sequence[Embedding], count: int) -> list[int]:
        """The indices of the images whose labels would help most, best first."""
        doubt, pool = [], []
        for queries in self._features(embeddings):
            doubt.append(self._sample(self._support.task.embed(queries), Options()).epistemic)
            pool.append(self._head.describe(self._params, queries))
        if not pool:
            return []
        return suggest(np.concat(doubt), np.concat(pool), self._support.descriptions, count)

    def _features(self, embeddings: Sequence[Embedding]) -> Iterator[Floats]:
        step = max(1, min(256, _SCORES_AT_ONCE // len(self.labels)))
        for start in range(0, len(embeddings), step):
            yield self._encode([embedding.values for embedding in embeddings[start : start + step]])

    def _sample(self, embedded: Floats, options: Options) -> Predictive:
        task, weights = self._support.task, self._support.weights
        return predictive(task, weights, embedded, n_samples=options.n_samples, seed=options.seed)

    def _predict(self, queries: Floats, options: Options) -> Iterator[Prediction]:
        embedded = self._support.task.embed(queries)
        result = self._sample(embedded, options)
        total, epistemic = result.total, result.epistemic
        signals = self._signals(self._head.describe(self._params, queries), embedded)
        novelties = novelty(self._params, signals)
        similarities = unit(queries) @ self._directions.T  # (Q, S)
        for q, probabilities in enumerate(result.probabilities):
            likeliest = candidates(probabilities, options.coverage, self._support.counts)
            ranked = [self.labels[n] for n in likeliest]
            nearest = similarities[q].argmax()
            yield Prediction(
                label=ranked[0],
                confidence=probabilities.max(),
                probabilities=dict(zip(self.labels, probabilities.tolist(), strict=True)),
                std=dict(zip(self.labels, result.std[q].tolist(), strict=True)),
                uncertainty=Uncertainty(
                    total=total[q], aleatoric=result.aleatoric[q], epistemic=epistemic[q]
                ),
                candidates=ranked,
                novelty=novelties[q],
                unknown=bool(novelties[q] > options.novelty_threshold),
                nearest=Nearest(
                    index=self._indices[nearest],
                    label=self.labels[self._support.classes[nearest]],
                    similarity=similarities[q, nearest].clip(-1, 1),
                ),
            )
