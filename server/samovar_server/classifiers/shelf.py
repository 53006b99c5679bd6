"""Saved classifiers made ready to answer: examples embedded, stored, and fitted once a revision."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cachetools import LRUCache

from samovar_model import Predictor
from samovar_model.classifier import Classifier
from samovar_model.embedding import Embedding, require
from samovar_model.errors import InputError
from samovar_model.results import Classification, Options
from samovar_server.errors import EmptyClassifierError, StorageError
from samovar_server.settings import Settings

if TYPE_CHECKING:
    from samovar_server.classifiers.store import Store

Embed = Callable[[Sequence[bytes]], list[Embedding | InputError]]

_IMAGES_PER_STEP = 128


@dataclass(frozen=True)
class Fitted:
    revision: str
    ids: list[str]  # of the examples, in the order that the classifier has them
    classifier: Classifier

    def predict(
        self, queries: Sequence[Embedding], options: Options, cancelled: threading.Event
    ) -> Classification:
        """Answer as an episode would, but name examples by id instead of position."""
        answer = self.classifier.predict(queries, options, cancelled)
        for prediction in answer.predictions:
            nearest = prediction.nearest
            assert nearest.index is not None
            nearest.id, nearest.index = self.ids[nearest.index], None
        answer.warnings = [
            warning.model_copy(update={"pointers": [self._by_id(p) for p in warning.pointers]})
            for warning in answer.warnings
        ]
        return answer

    def _by_id(self, pointer: str) -> str:
        index = int(pointer.removeprefix("/support/"))
        return f"/examples/{self.ids[index]}"


class Shelf:
    def __init__(self, settings: Settings, predictor: Predictor) -> None:
        self._settings = settings
        self._predictor = predictor
        self._store: Store | None = None
        self._opening = threading.Lock()
        self._fitted = LRUCache[str, Fitted](settings.max_images, lambda fitted: len(fitted.ids))
        self._looking = threading.Lock()

    def store(self) -> "Store":
        """Opened on first use, so that episodes wait neither for SQLAlchemy nor for a database."""
        from samovar_server.classifiers.store import Store

        if not self._opening.acquire(timeout=10):
            raise StorageError("the database is still being opened")
        try:
            self._store = self._store or Store(self._settings, self._predictor.info.fingerprint)
            return self._store
        finally:
            self._opening.release()

    def close(self) -> None:
        if self._store:
            self._store.close()

    def cached(self, name: str) -> Fitted | None:
        """The fitted classifier, unless any process has changed it since."""
        revision = self.store().revision(name)
        with self._looking:
            fitted = self._fitted.get(name)
        return fitted if fitted and fitted.revision == revision else None

    def fit(self, name: str, embed: Embed) -> Fitted:
        # The revision first: if a write comes between, the next request merely fits again.
        revision = self.store().revision(name)
        rows = self.store().support(name)
        embeddings = {id_: embedding for id_, _, embedding in rows if embedding}
        missing = [id_ for id_, _, _ in rows if id_ not in embeddings]
        for start in range(0, len(missing), _IMAGES_PER_STEP):
            embeddings |= self._embed_again(name, missing[start : start + _IMAGES_PER_STEP], embed)
        labels = {id_: label for id_, label, _ in rows if id_ in embeddings}
        if not labels:
            raise EmptyClassifierError(f"{name!r} has no examples left; add some first")
        classifier = self._predictor.fit(list(labels.values()), [embeddings[id_] for id_ in labels])
        fitted = Fitted(revision, list(labels), classifier)
        if len(labels) <= self._fitted.maxsize:
            with self._looking:
                self._fitted[name] = fitted
        return fitted

    def _embed_again(self, name: str, ids: list[str], embed: Embed) -> dict[str, Embedding]:
        """For examples that were added under another model or execution path."""
        images = {id_: image for id_, _, image in self.store().images(name, ids)}
        outcomes = require(embed(list(images.values())), "")
        embeddings = dict(zip(images, outcomes, strict=True))
        self.store().keep_embeddings(name, embeddings)
        return embeddings
