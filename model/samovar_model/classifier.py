"""One support set, turned into a distribution over classifiers."""

from collections.abc import Sequence

import numpy as np

from samovar_model.backbones import Backbone
from samovar_model.bundle import Bundle
from samovar_model.embedding import Embedding
from samovar_model.errors import InputError
from samovar_model.heads.base import Floats, class_means, unit
from samovar_model.results import (
    Classification,
    Nearest,
    Options,
    Prediction,
    SupportWarning,
    Uncertainty,
)
from samovar_model.sampling import Doubles, predictive

_QUERIES_AT_ONCE = 64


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
        self._manifest = bundle.manifest
        self.labels = sorted(set(labels))

        # Sorted, so that the request's order cannot matter; and a repeat is no new evidence.
        first: dict[tuple[str, bytes], int] = {}
        for index, (label, embedding) in enumerate(zip(labels, embeddings, strict=True)):
            first.setdefault((label, embedding.digest), index)
        self._indices = [first[key] for key in sorted(first)]
        number = {label: n for n, label in enumerate(self.labels)}
        self._classes = np.array([number[labels[index]] for index in self._indices])  # (S,)
        members = np.eye(len(self.labels), dtype=np.float32)[self._classes]  # (S, N)

        values = [embeddings[index].values for index in self._indices]
        self._encode = backbone.condition(values, members)
        support = self._encode(values)  # (S, D)
        self._directions = unit(support)
        self._task = self._manifest.head.encode_task(bundle.params, support, members)
        self._weights = self._task.infer(*class_means(self._task.embed(support), members))
        self.warnings: list[SupportWarning] = []
        if len(self.labels) == 1:
            self.warnings.append(SupportWarning(code="single_class", message="With one class, a probability of 1 means nothing: read novelty and unknown.", pointers=["/support"]))
        self.nbytes = 4 * support.nbytes

    def predict(
        self, embeddings: Sequence[Embedding], options: Options | None = None
    ) -> Classification:
        options = options or Options()
        predictions = []
        for start in range(0, len(embeddings), _QUERIES_AT_ONCE):
            chunk = embeddings[start : start + _QUERIES_AT_ONCE]
            predictions += self._predict(self._encode([e.values for e in chunk]), options)
        return Classification(
            model=self._manifest.name,
            labels=self.labels,
            n_samples=options.n_samples,
            seed=options.seed,
            warnings=self.warnings,
            predictions=predictions,
        )

    def suggest(self, embeddings: Sequence[Embedding], count: int) -> list[int]:
        doubt = [p.uncertainty.epistemic for p in self.predict(embeddings).predictions]
        return sorted(range(len(doubt)), key=lambda i: -doubt[i])[:count]

    def _predict(self, queries: Floats, options: Options) -> list[Prediction]:
        result = predictive(
            self._task,
            self._weights,
            self._task.embed(queries),
            n_samples=options.n_samples,
            seed=options.seed,
        )
        similarity = unit(queries) @ self._directions.T  # (Q, S)
        novelty = self._manifest.novelty(similarity)
        total, epistemic = result.total, result.epistemic
        predictions = []
        for q, probabilities in enumerate(result.probabilities):
            candidates = [self.labels[n] for n in _candidates(probabilities, options.coverage)]
            nearest = similarity[q].argmax()
            predictions.append(
                Prediction(
                    label=candidates[0],
                    confidence=probabilities.max(),
                    probabilities=dict(zip(self.labels, probabilities.tolist(), strict=True)),
                    std=dict(zip(self.labels, result.std[q].tolist(), strict=True)),
                    uncertainty=Uncertainty(
                        total=total[q], aleatoric=result.aleatoric[q], epistemic=epistemic[q]
                    ),
                    candidates=candidates,
                    novelty=novelty[q],
                    unknown=bool(novelty[q] > options.novelty_threshold),
                    nearest=Nearest(
                        index=self._indices[nearest],
                        label=self.labels[self._classes[nearest]],
                        similarity=similarity[q, nearest].clip(-1, 1),
                    ),
                )
            )
        return predictions


def _candidates(probabilities: Doubles, coverage: float) -> list[int]:
    order = np.argsort(-probabilities, kind="stable")
    return order[: 1 + (probabilities[order].cumsum() < coverage).sum()].tolist()
