"""The /classifiers routes."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Path, Query, Response

from samovar_model import Classification, InputError
from samovar_server.classifiers import archive, copies
from samovar_server.classifiers.records import Contents, Listing, SavedExample, Written
from samovar_server.classifiers.saved import name_by_id
from samovar_server.http.openapi import takes
from samovar_server.http.request import ADMIT, Admitted, Upload, read
from samovar_server.http.schemas import (
    PredictRequest,
    Relabel,
    Suggestions,
    SuggestRequest,
    Support,
)
from samovar_server.service import CurrentService

router = APIRouter(prefix="/classifiers", tags=["Saved classifiers"], dependencies=[ADMIT])
predict_router = APIRouter(prefix="/classifiers", tags=["Saved classifiers"])  # for either key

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
SupportBody = Annotated[Support, read(Support)]


@router.get("")
def list_classifiers(
    service: CurrentService,
    limit: PageSize = 1000,
    after: Annotated[str, Query(pattern=r"^[^\x00]*$")] = "",
) -> Listing:
    return service.classifiers.store().listing(limit=limit, after=after)


@router.get("/{name}")
def get_classifier(
    name: Name,
    service: CurrentService,
    limit: PageSize = 1000,
    after: Annotated[str, Query(pattern=r"^[0-9]{0,18}$")] = "",
) -> Contents:
    return service.classifiers.store().contents(name, limit=limit, after=after)


@router.put("/{name}", openapi_extra=takes(Support))
def put_classifier(
    name: Name, body: SupportBody, request: Admitted, service: CurrentService
) -> Written:
    """Create the classifier, or replace all its examples."""
    request.reserve(body)
    return service.classifiers.save(name, body.support, request.cancelled, replace=True)


@router.delete("/{name}", status_code=204)
def delete_classifier(name: Name, service: CurrentService) -> None:
    service.classifiers.store().delete(name)


@predict_router.post(
    "/{name}/predict", response_model=Classification, openapi_extra=takes(PredictRequest)
)
def predict(
    name: Name,
    body: Annotated[PredictRequest, read(PredictRequest)],
    request: Admitted,
    service: CurrentService,
) -> Response:
    """Classify the queries, as an episode with the saved support set would."""
    with service.metrics.stage("head"):
        classifier = service.classifiers.fit(name, body, request)
        answer = classifier.classify(body.queries, cancelled=request.cancelled, **body.options)
    name_by_id(answer, classifier)
    return request.reply(answer)


@router.post("/{name}/suggest", response_model=Suggestions, openapi_extra=takes(SuggestRequest))
def suggest(
    name: Name,
    body: Annotated[SuggestRequest, read(SuggestRequest)],
    request: Admitted,
    service: CurrentService,
) -> Response:
    """Of these unlabelled images, pick those whose labels would help most."""
    classifier = service.classifiers.fit(name, body, request)
    picks = classifier.suggest(body.queries, count=body.count, cancelled=request.cancelled)
    return request.reply(Suggestions(suggestions=picks))


@router.post("/{name}/examples", openapi_extra=takes(Support))
def add_examples(
    name: Name, body: SupportBody, request: Admitted, service: CurrentService
) -> Written:
    """Add examples, creating the classifier if need be. Safe to repeat."""
    request.reserve(body)
    return service.classifiers.save(name, body.support, request.cancelled, replace=False)


@router.patch("/{name}/examples/{id}", openapi_extra=takes(Relabel))
def relabel_example(
    name: Name, id: Id, body: Annotated[Relabel, read(Relabel)], service: CurrentService
) -> SavedExample:
    service.classifiers.store().relabel(name, id, body.label)
    return SavedExample(id=id, label=body.label)


@router.delete("/{name}/examples/{id}", status_code=204)
def delete_example(name: Name, id: Id, service: CurrentService) -> None:
    service.classifiers.store().remove(name, id)


@router.get(
    "/{name}/examples/{id}/thumbnail",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": _BINARY}}},
)
def get_thumbnail(name: Name, id: Id, service: CurrentService) -> Response:
    jpeg = copies.thumbnail(service.classifiers.store().image(name, id))
    # For browsers on plain HTTP, whose <img> requests say nothing of their origin.
    headers = {"Cross-Origin-Resource-Policy": "same-origin"}
    return Response(jpeg, media_type="image/jpeg", headers=headers)


@router.get("/{name}/archive", response_class=Response, responses={200: _ZIP})
def export_archive(name: Name, request: Admitted, service: CurrentService) -> Response:
    """The stored copies of the examples, as a zip of class folders."""
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}.zip"}
    return request.download(service.classifiers.export(name), "application/zip", headers)


@router.put("/{name}/archive", openapi_extra=_UPLOAD)
def import_archive(name: Name, file: Upload, request: Admitted, service: CurrentService) -> Written:
    """Create the classifier from a zip of class folders, or replace all its examples."""
    with file:  # closing frees it
        support = archive.read(file, service.settings)
    request.reserve(examples=len(support))
    try:
        return service.classifiers.save(name, support, request.cancelled, replace=True)
    except InputError as error:
        if error.index is None:
            raise
        message = f"{str(support[error.index].file)[-300:]!r} in the zip: {error}"
        raise type(error)(message, code=error.code, limit=error.limit) from None
