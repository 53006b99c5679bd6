"""Saved classifiers: their examples embedded and stored, and fitted once a revision."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from typing import IO, TYPE_CHECKING

from samovar_model import Classification, Classifier, Embedding, Example, InputError, Predictor
from samovar_model.errors import check_cancelled
from samovar_server.classifiers import archive, copies
from samovar_server.classifiers.records import NewExample, Written
from samovar_server.errors import EmptyClassifierError, StorageError
from samovar_server.http.schemas import Queries
from samovar_server.settings import Settings

if TYPE_CHECKING:
    from samovar_server.classifiers.store import Store
    from samovar_server.http.request import AdmittedRequest

_IMAGES_PER_STEP = 128


class SavedClassifiers:
    def __init__(self, settings: Settings, predictor: Predictor) -> None:
        self._settings = settings
        self._predictor = predictor
        self._store: Store | None = None
        self._opening = threading.Lock()

    def store(self) -> "Store":
        """Opened on first use, so that episodes wait neither for SQLAlchemy nor for a database."""
        from samovar_server.classifiers.store import Store

        if not self._opening.acquire(timeout=10):
            raise StorageError("the database is still being opened")
        try:
            fingerprint = self._predictor.info.features_fingerprint
            self._store = self._store or Store(self._settings, fingerprint)
            return self._store
        finally:
            self._opening.release()

    def close(self) -> None:
        if self._store:
            self._store.close()

    def save(
        self, name: str, support: Sequence[Example], cancelled: threading.Event, *, replace: bool
    ) -> Written:
        store, new = self.store(), []
        for example, embedding in zip(support, self._embed(support, cancelled), strict=True):
            check_cancelled(cancelled)
            assert isinstance(example.image, bytes)
            copy = copies.downsize(example.image, max_pixels=self._settings.max_pixels)
            new.append(NewExample(example.label, copy, embedding))
        return store.write(name, new, replace=replace)

    def export(self, name: str) -> IO[bytes]:
        """Written to a file first, so that a slow reader holds no database connection."""
        examples = (
            (f"{id_:0>6}{copies.suffix(image)}", label, image)
            for id_, label, image in self.store().images(name)
        )
        try:
            file = tempfile.TemporaryFile()  # noqa: SIM115 (the reply closes it)
            archive.write(file, examples)
            file.seek(0)
        except OSError as error:
            raise StorageError("there is no room for a temporary file") from error
        return file

    def fit(self, name: str, body: Queries, request: "AdmittedRequest") -> Classifier:
        """The fitted classifier, once there is room to answer these queries with it."""
        key = self.store().revision(name)  # random, so no other classifier ever has it
        if classifier := self._predictor.fitted(key):
            request.reserve(body, labels=classifier.labels)
            return classifier
        size = self.store().contents(name, limit=1, after="")
        if not size.n_examples:
            raise EmptyClassifierError(f"{name!r} has no examples left; add some first")
        request.reserve(body, examples=size.n_examples, labels=size.labels)
        support = self._support(name, request.cancelled)
        return self._predictor.fit(support, key=key, cancelled=request.cancelled)

    def _support(self, name: str, cancelled: threading.Event) -> Iterator[Example]:
        """Examples that were added under another model or precision are embedded again."""
        rows = self.store().support(name)
        embeddings = {id_: embedding for id_, _, embedding in rows if embedding}
        missing = [id_ for id_, _, _ in rows if id_ not in embeddings]
        for start in range(0, len(missing), _IMAGES_PER_STEP):
            found = self.store().images(name, missing[start : start + _IMAGES_PER_STEP])
            examples = {id_: Example(label, image) for id_, label, image in found}
            made = dict(zip(examples, self._embed([*examples.values()], cancelled), strict=True))
            self.store().keep_embeddings(name, made)
            embeddings |= made
        for id_, label, _ in rows:
            if id_ in embeddings:
                yield Example(label, embeddings[id_], id=id_)

    def _embed(self, examples: Sequence[Example], cancelled: threading.Event) -> list[Embedding]:
        embeddings = []
        for index, outcome in enumerate(self._predictor.embed_each(examples, cancelled=cancelled)):
            if isinstance(outcome, InputError):
                raise outcome.at(f"/support/{index}/image", index)
            embeddings.append(outcome)
        return embeddings


def name_by_id(answer: Classification, classifier: Classifier) -> None:
    """A saved example has an id where one in a request has a place."""
    for prediction in answer.predictions:
        if prediction.nearest:
            prediction.nearest.index = None
    for warning in answer.warnings:
        warning.pointers = [f"/examples/{classifier.examples[i].id}" for i in warning.indices]
