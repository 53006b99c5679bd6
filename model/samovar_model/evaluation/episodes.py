"""Which examples serve as support for which questions."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.intp]

_ANSWERS = 2000  # a smaller folder is gone through several times, with other support sets
_MOST_EPISODES = 40
_FOLDS = 10


class Episode(NamedTuple):
    support: Indices
    queries: Indices
    draw: int  # episodes with one number share a random choice, as the folds of one shuffle do


def folds(
    classes: Indices, pictures: Indices, rng: np.random.Generator, *, repeat: bool = True
) -> list[Episode]:
    """Stratified cross-validation. The boxes of one picture stay together in a fold."""
    _, first, picture = np.unique(pictures, return_index=True, return_inverse=True)
    kind = classes[first]  # (P,)
    n_folds = max(2, min(_FOLDS, np.bincount(kind).max()))
    shuffles = min(_MOST_EPISODES // n_folds, _ANSWERS // len(classes)) if repeat else 1
    alone = np.bincount(classes, minlength=kind.max() + 1)[kind] == 1  # it is always support
    episodes = []
    for shuffle in range(max(1, shuffles)):
        order = np.lexsort((rng.random(len(kind)), kind))  # by class, and at random within it
        order = order[~alone[order]]
        fold = np.full(len(kind), -1)
        fold[order] = np.arange(len(order)) % n_folds
        for held_out in (fold[picture] == number for number in range(n_folds)):
            episodes.append(Episode(np.flatnonzero(~held_out), np.flatnonzero(held_out), shuffle))
    return episodes


def draw(
    classes: Sequence[Indices], shots: int, rng: np.random.Generator, *, repeat: bool = True
) -> list[Episode]:
    """Each image takes its turn as a query; the support comes from the rest of its class."""
    smallest = min(map(len, classes))
    n_episodes = max(_enough(classes, shots, repeat), math.ceil(smallest / (smallest - shots)))
    passes = max(1, _ANSWERS / sum(map(len, classes))) if repeat else 1

    def splits(images: Indices) -> Iterator[tuple[Indices, Indices]]:
        n_queries = min(len(images) - shots, math.ceil(len(images) * passes / n_episodes))
        while True:
            images = rng.permutation(images)
            for start in range(0, len(images), n_queries):
                queries, rest = np.split(np.roll(images, -start), [n_queries])
                yield rng.choice(rest, shots, replace=False), queries

    return [
        Episode(np.concat([s for s, _ in parts]), np.concat([q for _, q in parts]), number)
        for number, parts in enumerate(islice(zip(*map(splits, classes), strict=True), n_episodes))
    ]


def draw_for_test(
    classes: Sequence[Indices],
    shots: int,
    n_questions: int,
    rng: np.random.Generator,
    *,
    repeat: bool = True,
) -> list[Episode]:
    """The questions of a test set take turns, with up to `shots` examples of every class."""
    n_episodes = _enough(classes, shots, repeat)
    passes = min(n_episodes, max(1, _ANSWERS // n_questions)) if repeat else 1
    turns = np.array_split(np.tile(rng.permutation(n_questions), passes), n_episodes)
    return [
        Episode(np.concat([rng.permutation(images)[:shots] for images in classes]), queries, number)
        for number, queries in enumerate(turns)
    ]


def _enough(classes: Sequence[Indices], shots: int, repeat: bool) -> int:
    """With many classes, one episode already averages over much luck in the choice of support."""
    if not shots:
        return 1
    return max(5, min(_MOST_EPISODES, 400 // len(classes))) if repeat else 5
