"""A quick fit answers the queries that it is sure of, and a thorough one the rest."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samovar_model.backbones import Embedder
from samovar_model.backbones.staged import early_only
from samovar_model.heads.base import Floats
from samovar_model.inference.fit import Answers, Finding, Fit, SupportSet
from samovar_model.inference.sampling import Predictive
from samovar_model.inputs import Embedding
from samovar_model.results import Options

SURE_ENOUGH = 0.9


def fit_cascade(quick: Callable[[SupportSet], Fit], thorough: Fit, support: SupportSet) -> Fit:
    """The quick fit reads no text, so it is of no use where a class has only a name."""
    if len(np.unique(support.classes)) < len(support.labels):
        return thorough
    early = replace(support, embeddings=early_only(support.embeddings), use_names=False)
    return CascadeFit(quick(early), thorough)


@dataclass(frozen=True, eq=False)
class CascadeFit:
    quick: Fit
    thorough: Fit

    @property
    def findings(self) -> list[Finding]:
        return self.thorough.findings

    @property
    def descriptions(self) -> Floats:
        return self.thorough.descriptions

    def answer(
        self,
        embedder: Embedder,
        queries: Sequence[Embedding],
        options: Options,
        cancelled: threading.Event | None,
    ) -> Answers:
        first = self.quick.answer(embedder, early_only(queries), options, cancelled)
        hard = first.predictive.probabilities.max(1) < SURE_ENOUGH
        hard |= first.novelty > options.novelty_threshold
        if not hard.any():
            return first
        asked = list(compress(queries, hard))
        second = self.thorough.answer(embedder, asked, options, cancelled)

        def merged(easy: NDArray[Any], rest: NDArray[Any]) -> NDArray[Any]:
            rows = easy.copy()
            rows[hard] = rest
            return rows

        return Answers(
            Predictive(*map(merged, astuple(first.predictive), astuple(second.predictive))),
            merged(first.novelty, second.novelty),
            merged(first.similarities, second.similarities),
        )
