"""The fit of every model that describes an image by one vector."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from array_api_compat import array_namespace

from samovar_model.backbones import Embedder
from samovar_model.heads.algebra import class_means, unit
from samovar_model.heads.base import Floats, Head, Logits, Params
from samovar_model.heads.gaussian import Array
from samovar_model.inference.fit import Answers, Finding, SupportSet
from samovar_model.inference.novelty import BY_NAMES, NameSignals, Signals, novelty
from samovar_model.inference.sampling import predictive
from samovar_model.inference.support import Support, one_hot
from samovar_model.inference.warnings import Diagnosis
from samovar_model.inputs import Embedding
from samovar_model.results import Options


@dataclass(frozen=True, eq=False)
class WholeImageFit:
    head: Head
    params: Params
    conditioning: Floats | None  # (D,), the task as TEN takes it
    support: Support
    directions: Floats  # (S, D), the examples' features at unit length
    signals: Signals | None  # None where there are no examples
    name_signals: NameSignals | None  # None where every class has some
    findings: list[Finding]

    @classmethod
    def of(
        cls,
        head: Head,
        params: Params,
        embedder: Embedder,
        examples: SupportSet,
        cancelled: threading.Event | None,
    ) -> Self:
        names = None
        if examples.use_names and head.reads_names:
            names = embedder.embed_texts(examples.texts, cancelled)  # (N, T)
        if examples.embeddings:
            features = embedder.features(examples.embeddings, None, cancelled)  # (S, D)
        else:
            features = np.empty((0, params["fixed_mean"].size), np.float32)
        conditioning = None
        if embedder.backbone.task_conditioned:
            conditioning = class_means(features, one_hot(examples.classes))[0].mean(0)
            features = embedder.features(examples.embeddings, conditioning, cancelled)
        support = Support.of(head, params, features, examples.classes, names)

        signals, name_signals, findings = None, None, []
        if examples.embeddings:
            signals = Signals.of(support)
            findings = Diagnosis(support, examples.labels, features, names).warnings()
        if names is not None and len(support.shown) < len(names):
            name_signals = NameSignals(np.delete(names, support.shown, axis=0))
        directions = unit(features)
        return cls(head, params, conditioning, support, directions, signals, name_signals, findings)

    @property
    def descriptions(self) -> Floats:
        return self.support.descriptions

    def answer(
        self,
        embedder: Embedder,
        queries: Sequence[Embedding],
        options: Options,
        cancelled: threading.Event | None,
    ) -> Answers:
        features = embedder.features(queries, self.conditioning, cancelled)  # (Q, D)
        logits, novelties = self.read(features)
        result = predictive(
            logits,
            self.support.weights,
            n_samples=options.n_samples,
            seed=options.seed,
            cancelled=cancelled,
        )
        return Answers(result, novelties, similarities=unit(features) @ self.directions.T)

    def read(self, features: Array) -> tuple[Logits, Array]:
        """The logits and novelty of queries (Q, D). Export traces this, so it is all array API."""
        xp, task = array_namespace(features), self.support.task
        embedded, novelties = task.embed(features), []
        if self.signals:
            signals = self.signals(self.head.describe(self.params, features), embedded)
            novelties.append(novelty(self.params, signals))
        if self.name_signals:
            novelties.append(novelty(self.params, self.name_signals(features), BY_NAMES))
        return task.logits(self.support.weights, embedded), reduce(xp.minimum, novelties)
