"""What the routes do that takes more than one call of the store."""

import io
import tempfile
from collections.abc import Sequence
from typing import IO

from samovar_model.embedding import Embedding, require
from samovar_model.errors import InputError
from samovar_model.results import Classification, Options
from samovar_server.classifiers import archive, copies
from samovar_server.classifiers.records import NewExample, Suggestion, Suggestions, Written
from samovar_server.classifiers.shelf import Fitted
from samovar_server.errors import StorageError
from samovar_server.http.job import Job
from samovar_server.http.limits import too_many_items
from samovar_server.http.schemas import Example, PredictRequest, Queries, SuggestRequest, Support
from samovar_server.routes.episodes import with_ids


async def save(job: Job, name: str, body: Support, *, replace: bool) -> Written:
    def work() -> Written:
        store = job.shelf.store()
        embeddings = require(job.embed([e.image for e in body.support]), "/support/{}/image")
        with job.stage("store"):
            return store.write(name, _to_keep(job, body.support, embeddings), replace=replace)

    await job.reserve(images=len(body.support))
    return await job.run(work)


async def import_archive(job: Job, name: str, body: io.BytesIO) -> Written:
    def unpack() -> list[archive.Member]:
        # zipfile builds an object for every entry before we could count them.
        if body.getvalue().count(b"PK\x01\x02") > 4 * job.limits.max_images + 100:
            raise too_many_items(job.limits)
        with body:  # closing frees it
            return archive.read(body, job.limits)

    def work() -> Written:
        store = job.shelf.store()
        embeddings = []
        for member, outcome in zip(members, job.embed([m.image for m in members]), strict=True):
            if isinstance(outcome, InputError):
                message = f"{member.path[-300:]!r} in the zip: {outcome}"
                raise type(outcome)(message, code=outcome.code, limit=outcome.limit)
            embeddings.append(outcome)
        with job.stage("store"):
            return store.write(name, _to_keep(job, members, embeddings), replace=True)

    members = await job.run(unpack)
    await job.reserve(images=len(members))
    return await job.run(work)


def export_archive(job: Job, name: str) -> IO[bytes]:
    """Written to a file first, so that a slow reader holds no database connection."""
    examples = (
        (f"{id_:0>6}{copies.suffix(image)}", label, image)
        for id_, label, image in job.shelf.store().images(name)
    )
    try:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (the reply closes it)
        archive.write(file, examples)
        file.seek(0)
    except OSError as error:
        raise StorageError("there is no room for a temporary file") from error
    return file


async def predict(job: Job, name: str, body: PredictRequest) -> Classification:
    def work() -> Classification:
        queries = _embed_queries(job, body)
        with job.stage("head"):
            return with_ids(fitted.predict(queries, body, job.gone), body.queries)

    fitted = await _ready(job, name, body)
    return await job.run(work)


async def suggest(job: Job, name: str, body: SuggestRequest) -> Suggestions:
    def work() -> Suggestions:
        queries = _embed_queries(job, body)
        with job.stage("head"):
            chosen = fitted.classifier.suggest(queries, body.count)
            picks = [queries[index] for index in chosen]
            guesses = fitted.predict(picks, Options(), job.gone).predictions
        suggestions = [
            Suggestion(index=i, id=body.queries[i].id, label=g.label, confidence=g.confidence)
            for i, g in zip(chosen, guesses, strict=True)
        ]
        return Suggestions(suggestions=suggestions)

    fitted = await _ready(job, name, body)
    return await job.run(work)


async def _ready(job: Job, name: str, body: Queries) -> Fitted:
    """The fitted classifier, once there is room to answer these queries with it."""
    n_queries = len(body.queries)
    if fitted := await job.run(job.shelf.cached, name):
        await job.reserve(images=n_queries, queries=n_queries, labels=fitted.classifier.labels)
        return fitted
    size = await job.run(lambda: job.shelf.store().contents(name, limit=1, after=""))
    await job.reserve(images=n_queries + size.n_examples, queries=n_queries, labels=size.labels)
    return await job.run(lambda: job.shelf.cached(name) or job.shelf.fit(name, job.embed))


def _embed_queries(job: Job, body: Queries) -> list[Embedding]:
    return require(job.embed([query.image for query in body.queries]), "/queries/{}/image")


def _to_keep(
    job: Job, sent: Sequence[Example | archive.Member], embeddings: Sequence[Embedding]
) -> list[NewExample]:
    kept = []
    for example, embedding in zip(sent, embeddings, strict=True):
        job.check_client()
        copy = copies.downsize(example.image, max_pixels=job.limits.max_pixels)
        kept.append(NewExample(example.label, copy, embedding))
    return kept
