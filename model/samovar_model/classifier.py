"""One support set, turned into a distribution over classifiers."""

import pickle
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from samovar_model.errors import InputError, check_cancelled
from samovar_model.heads import Floats
from samovar_model.inference.decisions import decide, thresholds_by_class
from samovar_model.inference.fit import Answers, Finding, SupportSet
from samovar_model.inference.labels import check_labels, check_texts, spellings
from samovar_model.inference.sampling import SCORES_AT_ONCE, Doubles
from samovar_model.inference.suggestion import doubt_of, suggest
from samovar_model.inputs import (
    AnyQuery,
    Embedding,
    Example,
    Query,
    as_queries,
    checked,
    past_errors,
    require,
)
from samovar_model.model import Model
from samovar_model.results import (
    DEFAULTS,
    Classification,
    Nearest,
    Options,
    Prediction,
    Suggestion,
    SupportWarning,
    Uncertainty,
)

_ROUGHLY = Options(n_samples=16)  # enough to weigh an image of a pile
_MOST_NAMED = 20  # examples in a warning


class Reference(NamedTuple):
    """All that a classifier keeps of an example, but for its features."""

    label: str
    file: str | None
    id: str | None


class Classifier:
    """Made by `Predictor.fit`. It is immutable, so threads may share it, and it pickles.

    `examples` and `nbytes` serve Samovar's own packages, and may change.
    """

    def __init__(
        self,
        model: Model,
        examples: Sequence[Example],
        embeddings: Sequence[Embedding],
        classes: Mapping[str, str | None],
        use_names: bool,
        cancelled: threading.Event | None,
    ) -> None:
        spelt = spellings([*(example.label for example in examples), *classes])
        self.labels = sorted(set(spelt.values()))
        self.examples = [Reference(spelt[e.label], e.file, e.id) for e in examples]

        # Sorted, so that the request's order cannot matter; and a repeat is no new evidence.
        first: dict[tuple[str, bytes], int] = {}
        for index, (example, embedding) in enumerate(zip(self.examples, embeddings, strict=True)):
            first.setdefault((example.label, embedding.digest), index)
        self._indices = [first[key] for key in sorted(first)]
        number = {label: n for n, label in enumerate(self.labels)}
        descriptions = {spelt[label]: text for label, text in classes.items() if text}
        support = SupportSet(
            self.labels,
            classes=np.array([number[self.examples[i].label] for i in self._indices], np.intp),
            embeddings=[embeddings[index] for index in self._indices],
            descriptions=[descriptions.get(label) for label in self.labels],
            use_names=use_names and model.info.reads_text,
        )
        self._counts = np.bincount(support.classes, minlength=len(self.labels)).astype(np.float32)
        self._model, self._fit = model, model.fit(support, cancelled)
        findings = chain(
            check_labels(support),
            check_texts(support, model.embedder.backbone.reads_all_of),
            self._fit.findings,
        )
        self.warnings = [self._warning(finding) for finding in findings]
        self.nbytes = _size([self._fit, self.examples])

    def classify(
        self,
        queries: Iterable[AnyQuery],
        *,
        n_samples: int = DEFAULTS.n_samples,
        seed: int = DEFAULTS.seed,
        coverage: float = DEFAULTS.coverage,
        novelty_threshold: float = DEFAULTS.novelty_threshold,
        thresholds: Mapping[str, float] | None = None,
        explain: bool = False,
        cancelled: threading.Event | None = None,
    ) -> Classification:
        """Classify images. Each is a file's bytes, or a `Query`."""
        options = checked(
            Options,
            n_samples=n_samples,
            seed=seed,
            coverage=coverage,
            novelty_threshold=novelty_threshold,
            thresholds=thresholds or {},
            explain=explain,
        )
        self._model.check_can(explain=options.explain)
        by_class = thresholds_by_class(options.thresholds, self.labels)
        asked = as_queries(queries)
        embeddings = require(self._model.embedder.embed(asked, cancelled), "queries")
        predictions = [
            prediction
            for answers in self._answer(embeddings, options, cancelled)
            for prediction in self._predictions(answers, options, by_class)
        ]
        for prediction, query in zip(predictions, asked, strict=True):
            prediction.id = query.id
        return Classification(
            model=self._model.info.name,
            fingerprint=self._model.info.fingerprint,
            labels=self.labels,
            n_samples=options.n_samples,
            seed=options.seed,
            warnings=[warning.model_copy(deep=True) for warning in self.warnings],
            predictions=predictions,
        )

    def classify_each(
        self, images: Sequence[AnyQuery | InputError], **options: Any
    ) -> list[Prediction | InputError]:
        """As `classify`, but a bad image gets its error, and an error that is given stays."""

        def embed(given: list[AnyQuery]) -> Iterator[Query | InputError]:
            asked = as_queries(given)
            outcomes = self._model.embedder.embed(asked, options.get("cancelled"))
            for query, outcome in zip(asked, outcomes, strict=True):
                yield outcome if isinstance(outcome, InputError) else Query(outcome, id=query.id)

        def classify(readable: list[Query]) -> list[Prediction]:
            return self.classify(readable, **options).predictions

        return past_errors(classify, past_errors(embed, images))

    def suggest(
        self,
        queries: Iterable[AnyQuery],
        *,
        count: int = 10,
        cancelled: threading.Event | None = None,
    ) -> list[Suggestion]:
        """Of these unlabelled images, those whose labels would help most, best first."""
        asked = as_queries(queries)
        embeddings = require(self._model.embedder.embed(asked, cancelled), "queries")
        doubt = [doubt_of(batch) for batch in self._answer(embeddings, _ROUGHLY, cancelled)]
        picks = suggest(
            np.concat([[], *doubt]),
            lambda indices: self._model.describe([embeddings[i] for i in indices], cancelled),
            self._fit.descriptions,
            count,
            cancelled,
        )
        guesses = self.classify([embeddings[index] for index in picks], cancelled=cancelled)
        return [
            Suggestion(index=i, id=asked[i].id, label=guess.label, confidence=guess.confidence)
            for i, guess in zip(picks, guesses.predictions, strict=True)
        ]

    def to_onnx(
        self,
        *,
        n_samples: int = DEFAULTS.n_samples,
        seed: int = DEFAULTS.seed,
        novelty_threshold: float = DEFAULTS.novelty_threshold,
        thresholds: Mapping[str, float] | None = None,
    ) -> bytes:
        """The backbone and this classifier as one ONNX file, with these options built in."""
        from samovar_model.interchange.exporting import to_onnx  # slow to import

        options = checked(
            Options,
            n_samples=n_samples,
            seed=seed,
            novelty_threshold=novelty_threshold,
            thresholds=thresholds or {},
        )
        return to_onnx(self._model, self._fit, self.labels, options)

    def _answer(
        self, queries: Sequence[Embedding], options: Options, cancelled: threading.Event | None
    ) -> Iterator[Answers]:
        step = max(1, min(256, SCORES_AT_ONCE // len(self.labels)))
        for start in range(0, len(queries), step):
            check_cancelled(cancelled)
            batch = queries[start : start + step]
            yield self._fit.answer(self._model.embedder, batch, options, cancelled)

    def _predictions(
        self, answers: Answers, options: Options, thresholds: Doubles
    ) -> Iterator[Prediction]:
        result = answers.predictive
        total, epistemic = result.total, result.epistemic
        for q, probabilities in enumerate(result.probabilities):
            unknown = bool(answers.novelty[q] > options.novelty_threshold)
            listed, verdict = decide(
                probabilities,
                unknown=unknown,
                coverage=options.coverage,
                counts=self._counts,
                thresholds=thresholds,
            )
            yield Prediction(
                label=self.labels[listed[0]],
                confidence=probabilities[listed[0]],
                probabilities=dict(zip(self.labels, probabilities.tolist(), strict=True)),
                std=dict(zip(self.labels, result.std[q].tolist(), strict=True)),
                uncertainty=Uncertainty(
                    total=total[q], aleatoric=result.aleatoric[q], epistemic=epistemic[q]
                ),
                candidates=[self.labels[number] for number in listed],
                novelty=answers.novelty[q],
                unknown=unknown,
                verdict=verdict,
                nearest=self._nearest(answers.similarities[q]) if self.examples else None,
                evidence=answers.evidence[q] if answers.evidence else None,
            )

    def _nearest(self, similarities: Floats) -> Nearest:
        index = self._indices[similarities.argmax()]
        similarity = similarities.max().clip(-1, 1)
        return Nearest(index=index, similarity=similarity, **self.examples[index]._asdict())

    def _warning(self, finding: Finding) -> SupportWarning:
        indices = sorted(self._indices[row] for row in finding.rows)[:_MOST_NAMED]
        return SupportWarning(
            code=finding.code,
            message=finding.message,
            indices=indices,
            pointers=[f"/support/{index}" for index in indices],
            files=[file for index in indices if (file := self.examples[index].file)] or None,
        )


def _size(value: object) -> int:
    """Its bytes as pickle counts them, without copying its arrays."""
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    return len(rest) + sum(array.raw().nbytes for array in arrays)
