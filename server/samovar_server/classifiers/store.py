"""All the SQL. Each method is one transaction, and no image is embedded inside one."""

import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from samovar_model import Embedding
from samovar_server.classifiers.database import Database
from samovar_server.classifiers.records import (
    Contents,
    Listing,
    NewExample,
    SavedExample,
    Summary,
    Written,
)
from samovar_server.classifiers.tables import classifiers, embeddings, examples
from samovar_server.errors import NotFoundError
from samovar_server.http.limits import enforce
from samovar_server.settings import Settings


class Store:
    def __init__(self, settings: Settings, fingerprint: str) -> None:
        self._database = Database(settings.database)
        self._limits = settings.limits
        self._fingerprint = fingerprint

    def close(self) -> None:
        self._database.close()

    # Reading

    def listing(self, *, limit: int, after: str) -> Listing:
        query = _summaries().where(classifiers.c.name > after).limit(limit + 1)
        with self._database.transaction() as db:
            found = [Summary(**row) for row in db.execute(query).mappings()]
        last = found[limit - 1].name if len(found) > limit else None
        return Listing(classifiers=found[:limit], next=last)

    def contents(self, name: str, *, limit: int, after: str) -> Contents:
        with self._database.transaction() as db:
            _revision(db, name)
            rows = db.execute(_examples(name, examples.c.id, examples.c.label)).all()
        counts = Counter(sorted(row.label for row in rows))
        rest = [row for row in rows if row.id > int(after or 0)]
        return Contents(
            name=name,
            n_classes=len(counts),
            n_examples=len(rows),
            labels=counts,
            examples=[SavedExample(id=str(row.id), label=row.label) for row in rest[:limit]],
            next=str(rest[limit - 1].id) if len(rest) > limit else None,
        )

    def revision(self, name: str) -> str:
        with self._database.transaction() as db:
            return _revision(db, name)

    def support(self, name: str) -> list[tuple[str, str, Embedding | None]]:
        """Each example's id, label and embedding, if this model has made one."""
        ours = (embeddings.c.example == examples.c.id) & (
            embeddings.c.fingerprint == self._fingerprint
        )
        columns = examples.c.id, examples.c.label, embeddings.c.digest, embeddings.c.data
        with self._database.transaction() as db:
            rows = db.execute(_examples(name, *columns).outerjoin(embeddings, ours))
            return [
                (str(id_), label, Embedding.from_bytes(digest, data) if data else None)
                for id_, label, digest, data in rows
            ]

    def image(self, name: str, example_id: str) -> bytes:
        found = [image for _, _, image in self.images(name, [example_id])]
        if not found:
            raise _no_example(name)
        return found[0]

    def images(
        self, name: str, ids: Sequence[str] | None = None
    ) -> Iterator[tuple[str, str, bytes]]:
        """The id, label and image of those examples that exist, or of all, a few at a time."""
        query = _examples(name, examples.c.id, examples.c.label, examples.c.image)
        if ids is not None:
            query = query.where(examples.c.id.in_(_keys(ids)))
        with self._database.transaction() as db:
            _revision(db, name)
            for id_, label, image in db.execute(query.execution_options(yield_per=64)):
                yield str(id_), label, image

    # Writing. A write begins on the classifier's row, whose lock makes writers take turns.

    def write(self, name: str, new: Sequence[NewExample], *, replace: bool) -> Written:
        """Create the classifier if need be. An example that is already there keeps its id."""
        revise = {"revision": uuid.uuid4().hex}
        create = self._database.insert(classifiers).values(name=name, **revise)
        stored = _examples(name, examples.c.id, examples.c.label, examples.c.digest)
        keys = [(example.label, example.embedding.digest) for example in new]
        sent = dict(zip(keys, new, strict=True))
        with self._database.transaction() as db:
            db.execute(create.on_conflict_do_update(index_elements=["name"], set_=revise))
            ids = {(label, digest): id_ for id_, label, digest in db.execute(stored)}
            if replace and (dropped := [{"key": ids[key]} for key in ids.keys() - sent.keys()]):
                db.execute(sa.delete(examples).where(examples.c.id == sa.bindparam("key")), dropped)
            if rows := [
                {"classifier": name, "label": label, "digest": digest, "image": example.image}
                for (label, digest), example in sent.items()
                if (label, digest) not in ids
            ]:
                db.execute(sa.insert(examples), rows)
                ids = {(label, digest): id_ for id_, label, digest in db.execute(stored)}
            summary = self._check_size(db, name)
            self._keep(db, {ids[key]: example.embedding for key, example in sent.items()})
        saved = [SavedExample(id=str(ids[key]), label=key[0]) for key in keys]
        return Written(**summary.model_dump(), examples=saved)

    def relabel(self, name: str, example_id: str, label: str) -> None:
        this = _example(name, example_id)
        with self._database.transaction() as db:
            _revise(db, name)
            digest = db.scalar(sa.select(examples.c.digest).where(this))
            if digest is None:
                raise _no_example(name)
            twin = sa.and_(examples.c.label == label, examples.c.digest == digest, ~this)
            db.execute(sa.delete(examples).where(examples.c.classifier == name, twin))
            db.execute(sa.update(examples).where(this).values(label=label))
            self._check_size(db, name)

    def remove(self, name: str, example_id: str) -> None:
        with self._database.transaction() as db:
            _revise(db, name)
            if not db.execute(sa.delete(examples).where(_example(name, example_id))).rowcount:
                raise _no_example(name)

    def delete(self, name: str) -> None:
        with self._database.transaction() as db:
            _revise(db, name)
            db.execute(sa.delete(classifiers).where(classifiers.c.name == name))

    def keep_embeddings(self, name: str, by_id: Mapping[str, Embedding]) -> None:
        """This changes no answer, so the revision stays."""
        lock = sa.update(classifiers).where(classifiers.c.name == name)
        with self._database.transaction() as db:
            db.execute(lock.values(revision=classifiers.c.revision))
            present = _examples(name, examples.c.id).where(examples.c.id.in_(_keys(list(by_id))))
            self._keep(db, {id_: by_id[str(id_)] for id_ in db.scalars(present)})

    def _keep(self, db: sa.Connection, by_id: Mapping[int, Embedding]) -> None:
        insert = self._database.insert(embeddings).values(fingerprint=self._fingerprint)
        if rows := [
            {"example": id_, "digest": embedding.digest, "data": embedding.to_bytes()}
            for id_, embedding in by_id.items()
        ]:
            db.execute(insert.on_conflict_do_nothing(), rows)

    def _check_size(self, db: sa.Connection, name: str) -> Summary:
        row = db.execute(_summaries().where(classifiers.c.name == name)).mappings().one()
        summary = Summary(**row)
        enforce(self._limits, "max_images", summary.n_examples, "examples in the classifier")
        enforce(self._limits, "max_classes", summary.n_classes, "classes in the classifier")
        return summary


def _no_example(name: str) -> NotFoundError:
    return NotFoundError(f"{name!r} has no example with that id", code="example_not_found")


def _no_classifier(name: str) -> NotFoundError:
    return NotFoundError(f"there is no classifier named {name!r}", code="classifier_not_found")


def _revision(db: sa.Connection, name: str) -> str:
    revision = db.scalar(sa.select(classifiers.c.revision).where(classifiers.c.name == name))
    if revision is None:
        raise _no_classifier(name)
    return str(revision)


def _revise(db: sa.Connection, name: str) -> None:
    update = sa.update(classifiers).where(classifiers.c.name == name)
    if not db.execute(update.values(revision=uuid.uuid4().hex)).rowcount:
        raise _no_classifier(name)


def _summaries() -> sa.Select[str, int, int]:
    n_classes = sa.func.count(examples.c.label.distinct()).label("n_classes")
    n_examples = sa.func.count(examples.c.id).label("n_examples")
    query = sa.select(classifiers.c.name, n_classes, n_examples).outerjoin(examples)
    return query.group_by(classifiers.c.name).order_by(classifiers.c.name)


def _examples(name: str, *columns: sa.Column[Any]) -> sa.Select[*tuple[Any, ...]]:
    query = sa.select(*columns).select_from(examples)
    return query.where(examples.c.classifier == name).order_by(examples.c.id)


def _example(name: str, example_id: str) -> sa.ColumnElement[bool]:
    return (examples.c.classifier == name) & examples.c.id.in_(_keys([example_id]))


def _keys(ids: Sequence[str]) -> list[int]:
    """Ids are opaque text to callers; one that is no key of ours matches nothing."""
    return [int(id_) for id_ in ids if id_.isascii() and id_.isdigit() and len(id_) < 19]
