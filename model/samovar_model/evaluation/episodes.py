"""Draw episodes over all the classes, and record every answer."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from samovar_model.evaluation.dataset import Dataset, Track
from samovar_model.predictor import Predictor

Indices: TypeAlias = NDArray[np.intp]
Episode: TypeAlias = tuple[Indices, Indices]  # support, queries

_ANSWERS = 2000  # a smaller folder is gone through several times, with other support sets
_QUERIES_AT_ONCE = 256  # each prediction holds a probability for every class


@dataclass(frozen=True, eq=False)
class Answers:
    """One entry for each time that an image was asked about."""

    shots: int
    episode: Indices
    image: Indices
    truth: Indices
    predicted: Indices
    nearest: Indices
    confidence: NDArray[np.float64]
    true_probability: NDArray[np.float64]
    covered: NDArray[np.bool_]
    n_candidates: Indices
    unknown: NDArray[np.bool_]

    @cached_property
    def correct(self) -> NDArray[np.bool_]:
        return np.equal(self.truth, self.predicted)

    @cached_property
    def weight(self) -> NDArray[np.float64]:
        """Every image counts once in all, however often it was asked about."""
        return 1 / np.bincount(self.image)[self.image]


def draw(classes: Sequence[Indices], shots: int, rng: np.random.Generator) -> list[Episode]:
    """Each image takes its turn as a query; the support comes from the rest of its class."""
    smallest = min(map(len, classes))
    # With many classes, one episode already averages over much luck in the choice of support.
    n_episodes = max(min(40, 400 // len(classes)), 5, math.ceil(smallest / (smallest - shots)))
    passes = max(1, _ANSWERS / sum(map(len, classes)))

    def splits(images: Indices) -> Iterator[Episode]:
        n_queries = min(len(images) - shots, math.ceil(len(images) * passes / n_episodes))
        while True:
            images = rng.permutation(images)
            for start in range(0, len(images), n_queries):
                queries, rest = np.split(np.roll(images, -start), [n_queries])
                yield rng.choice(rest, shots, replace=False), queries

    return [
        (np.concatenate([s for s, _ in parts]), np.concatenate([q for _, q in parts]))
        for parts in islice(zip(*map(splits, classes), strict=True), n_episodes)
    ]


def run(dataset: Dataset, predictor: Predictor, shots: int, track: Track) -> Answers:
    number = {label: n for n, label in enumerate(dataset.sizes)}
    labels = [example.label for example in dataset.examples]
    truth = np.array([number[label] for label in labels])
    classes = [np.flatnonzero(truth == n) for n in number.values()]
    episodes = draw(classes, shots, np.random.default_rng(shots))

    rows = []
    for episode, (support, queries) in enumerate(track(episodes, f"{shots}-shot", len(episodes))):
        classifier = predictor.fit(
            [labels[i] for i in support], [dataset.embeddings[i] for i in support]
        )
        for images in np.array_split(queries, math.ceil(len(queries) / _QUERIES_AT_ONCE)):
            result = classifier.predict([dataset.embeddings[i] for i in images])
            rows += [
                {
                    "episode": episode,
                    "image": image,
                    "truth": truth[image],
                    "predicted": number[answer.label],
                    "nearest": support[answer.nearest.index],
                    "confidence": answer.confidence,
                    "true_probability": answer.probabilities[labels[image]],
                    "covered": labels[image] in answer.candidates,
                    "n_candidates": len(answer.candidates),
                    "unknown": answer.unknown,
                }
                for image, answer in zip(images, result.predictions, strict=True)
            ]
    return Answers(shots, **{name: np.array([row[name] for row in rows]) for name in rows[0]})
