"""The fit of every model that describes an image by one vector."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from samovar_model.backbones import Embedder
from samovar_model.heads.base import Floats, Head, Logits, Params, class_means, unit
from samovar_model.heads.gaussian import Array
from samovar_model.inference.fit import Answers, Finding, SupportSet
from samovar_model.inference.novelty import Signals, novelty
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
    signals: Signals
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
        features = embedder.features(examples.embeddings, None, cancelled)  # (S, D)
        conditioning = None
        if embedder.backbone.task_conditioned:
            conditioning = class_means(features, one_hot(examples.classes))[0].mean(0)
            features = embedder.features(examples.embeddings, conditioning, cancelled)
        support = Support.of(head, params, features, examples.classes)
        findings = Diagnosis(support, examples.labels).warnings()
        return cls(
            head, params, conditioning, support, unit(features), Signals.of(support), findings
        )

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
        embedded = self.support.task.embed(features)
        signals = self.signals(self.head.describe(self.params, features), embedded)
        return self.support.task.logits(self.support.weights, embedded), novelty(
            self.params, signals
        )
