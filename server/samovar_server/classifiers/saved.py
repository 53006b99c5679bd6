"""Saved classifiers, and how an edit becomes a revision."""

import threading
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from samovar_model.errors import check_cancelled
from samovar_model.results import ModelInfo
from samovar_server.classifiers.bodies import Condition
from samovar_server.classifiers.edits import Edit, Record, State, check_growth, compare
from samovar_server.classifiers.replies import Change, Contents, SavedClass, SavedExample, Written
from samovar_server.errors import StorageError
from samovar_server.settings import Settings

if TYPE_CHECKING:
    from samovar_server.classifiers.store import Store, Writer


class SavedClassifiers:
    def __init__(self, settings: Settings, info: ModelInfo) -> None:
        self._settings = settings
        self._info = info
        self._store: Store | None = None
        self._opening = threading.Lock()

    def store(self) -> "Store":
        """Opened on first use, so that episodes wait neither for SQLAlchemy nor for a database."""
        from samovar_server.classifiers.store import Store

        if not self._opening.acquire(timeout=10):
            raise StorageError("the database is still being opened or upgraded")
        try:
            url, fingerprint = self._settings.database, self._info.features_fingerprint
            self._store = self._store or Store(url, fingerprint)
            return self._store
        finally:
            self._opening.release()

    def close(self) -> None:
        if self._store:
            self._store.close()

    def state(self, name: str) -> State:
        with self.store().reading(name) as reader:
            return reader.state(reader.head())

    def image(self, name: str, id_: str) -> bytes:
        with self.store().reading(name) as reader:
            return reader.image(id_)

    def contents(self, name: str, revision: int | None, *, limit: int, after: int) -> Contents:
        with self.store().reading(name) as reader:
            head = reader.head(revision)
            state = reader.state(head)
        counts = Counter(example.label for example in state.examples)
        rest = [example for example in state.examples if int(example.id) > after]
        return Contents(
            **dict(self._written(name, head.number, state, rest[:limit])),
            labels={label: counts[label] for label in sorted(state.labels)},
            classes=[SavedClass(label=k, description=v) for k, v in state.setup.classes.items()],
            options=state.setup.options,
            next=rest[limit - 1].id if len(rest) > limit else None,
        )

    def write(
        self,
        name: str,
        edit: Edit,
        condition: Condition,
        cancelled: threading.Event,
        *,
        create: bool = False,
        show: str | None = None,
    ) -> Written:
        """An edit that changes nothing makes no revision, so any can be repeated.

        The reply has the examples that were sent, or the one whose id is `show`.
        """
        with self.store().writing(name) as writer:
            head = writer.find() if create else writer.head()
            condition.check(name, head.number if head else None)
            number, before = (
                (head.number, writer.state(head)) if head else (writer.create(), State())
            )
            after, sent = edit.apply(before)
            edit.check(before, after, self._info)
            change = compare(before, after)
            if head is None or change != Change():
                number += 1
                fresh = {example.copy for example in sent if not example.is_stored}
                writer.keep_blobs({copy: edit.copies[copy] for copy in fresh})
                self._revise(writer, number, before, after, change)
                stored = {e.identity: e for e in writer.state(writer.head()).examples}
                sent = [stored[example.identity] for example in sent]
            writer.keep_embeddings(edit.embeddings)
            check_cancelled(cancelled)
        shown = [example for example in after.examples if example.id == show] if show else sent
        return self._written(name, number, after, shown)

    def restore(self, name: str, revision: int, condition: Condition) -> Written:
        with self.store().writing(name) as writer:
            head = writer.head()
            condition.check(name, head.number)
            before, after = writer.state(head), writer.state(writer.head(revision))
            change = compare(before, after).model_copy(update={"restored": revision})
            self._revise(writer, head.number + 1, before, after, change)
        return self._written(name, head.number + 1, after, [])

    def erase_history(self, name: str, before: int | None, condition: Condition) -> int:
        """Gives the present revision, which always stays."""
        with self.store().writing(name, erases=True) as writer:
            present = writer.head().number
            condition.check(name, present)
            writer.erase(before=present if before is None else min(before, present))
        return present

    def delete(self, name: str, condition: Condition) -> None:
        with self.store().writing(name, erases=True) as writer:
            head = writer.head()
            condition.check(name, head.number)
            writer.delete(head)

    def _revise(
        self, writer: "Writer", number: int, before: State, after: State, change: Change
    ) -> None:
        check_growth(before, after, self._settings)
        writer.revise(number, before, after, change)
        writer.erase(before=number + 1 - self._settings.max_revisions)

    def _written(self, name: str, number: int, state: State, shown: Sequence[Record]) -> Written:
        return Written(
            name=name,
            revision=number,
            fingerprint=self._info.fingerprint,
            n_classes=len(state.labels),
            n_examples=len(state.examples),
            examples=[SavedExample.model_validate(example) for example in shown],
        )
