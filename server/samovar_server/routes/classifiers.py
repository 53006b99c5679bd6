"""The /classifiers routes."""

from collections.abc import Iterator
from typing import IO, Annotated
from urllib.parse import quote

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import StreamingResponse

from samovar_model.results import Classification
from samovar_server.classifiers import actions, copies
from samovar_server.classifiers.records import Contents, Listing, SavedExample, Suggestions, Written
from samovar_server.http.job import CurrentJob
from samovar_server.http.openapi import takes
from samovar_server.http.schemas import PredictRequest, Relabel, SuggestRequest, Support

router = APIRouter(prefix="/classifiers", tags=["Saved classifiers"])

_NAME = r"^[^\x00-\x1f\x7f/.][^\x00-\x1f\x7f/]*$"
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_ZIP = {"content": {"application/zip": _BINARY}}
_UPLOAD = {"requestBody": {"required": True, "content": {"application/octet-stream": _BINARY}}}

Name = Annotated[
    str,
    Path(
        max_length=100,
        pattern=_NAME,
        description="Any text without a slash or a leading dot.",
        examples=["colours"],
    ),
]
Id = Annotated[str, Path(examples=["1"])]
PageSize = Annotated[int, Query(ge=1, le=10_000)]


@router.get("")
async def list_classifiers(
    job: CurrentJob,
    limit: PageSize = 1000,
    after: Annotated[str, Query(pattern=r"^[^\x00]*$")] = "",
) -> Listing:
    return await job.run(lambda: job.shelf.store().listing(limit=limit, after=after))


@router.get("/{name}")
async def get_classifier(
    job: CurrentJob,
    name: Name,
    limit: PageSize = 1000,
    after: Annotated[str, Query(pattern=r"^[0-9]{0,18}$")] = "",
) -> Contents:
    return await job.run(lambda: job.shelf.store().contents(name, limit=limit, after=after))


@router.put("/{name}", openapi_extra=takes(Support))
async def put_classifier(job: CurrentJob, name: Name) -> Written:
    """Create the classifier, or replace all its examples."""
    return await actions.save(job, name, await job.read(Support), replace=True)


@router.delete("/{name}", status_code=204)
async def delete_classifier(job: CurrentJob, name: Name) -> None:
    await job.run(lambda: job.shelf.store().delete(name))


@router.post("/{name}/predict", response_model=Classification, openapi_extra=takes(PredictRequest))
async def predict(job: CurrentJob, name: Name) -> Response:
    """Classify the queries, as an episode with the saved support set would."""
    return await job.reply(await actions.predict(job, name, await job.read(PredictRequest)))


@router.post("/{name}/suggest", response_model=Suggestions, openapi_extra=takes(SuggestRequest))
async def suggest(job: CurrentJob, name: Name) -> Response:
    """Of these unlabelled images, pick those whose labels would help most."""
    return await job.reply(await actions.suggest(job, name, await job.read(SuggestRequest)))


@router.post("/{name}/examples", openapi_extra=takes(Support))
async def add_examples(job: CurrentJob, name: Name) -> Written:
    """Add examples, creating the classifier if need be. Safe to repeat."""
    return await actions.save(job, name, await job.read(Support), replace=False)


@router.patch("/{name}/examples/{id}", openapi_extra=takes(Relabel))
async def relabel_example(job: CurrentJob, name: Name, id: Id) -> SavedExample:
    label = (await job.read(Relabel)).label
    await job.run(lambda: job.shelf.store().relabel(name, id, label))
    return SavedExample(id=id, label=label)


@router.delete("/{name}/examples/{id}", status_code=204)
async def delete_example(job: CurrentJob, name: Name, id: Id) -> None:
    await job.run(lambda: job.shelf.store().remove(name, id))


@router.get(
    "/{name}/examples/{id}/thumbnail",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": _BINARY}}},
)
async def get_thumbnail(job: CurrentJob, name: Name, id: Id) -> Response:
    jpeg = await job.run(lambda: copies.thumbnail(job.shelf.store().image(name, id)))
    # For browsers on plain HTTP, whose <img> requests say nothing of their origin.
    headers = {"Cross-Origin-Resource-Policy": "same-origin"}
    return Response(jpeg, media_type="image/jpeg", headers=headers)


@router.get("/{name}/archive", response_class=Response, responses={200: _ZIP})
async def export_archive(job: CurrentJob, name: Name) -> Response:
    """The stored copies of the examples, as a zip of class folders."""
    file = await job.run(actions.export_archive, job, name)
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}.zip"}
    return StreamingResponse(_drain(file), media_type="application/zip", headers=headers)


@router.put("/{name}/archive", openapi_extra=_UPLOAD)
async def import_archive(job: CurrentJob, name: Name) -> Written:
    """Create the classifier from a zip of class folders, or replace all its examples."""
    return await actions.import_archive(job, name, await job.receive(compressed=True))


def _drain(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(2**20), b"")
