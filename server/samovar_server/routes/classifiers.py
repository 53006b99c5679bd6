"""The /classifiers routes."""

from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Header, Path, Query, Response

from samovar_model import Classification
from samovar_server.classifiers import archive, copies
from samovar_server.classifiers.answering import OpenClassifier
from samovar_server.classifiers.bodies import (
    LAST_REVISION,
    AtRevision,
    Changes,
    Condition,
    Correction,
    Save,
    SavedPredict,
    SavedSuggest,
    Update,
)
from samovar_server.classifiers.edits import Edit
from samovar_server.classifiers.intake import Intake
from samovar_server.classifiers.replies import (
    Contents,
    History,
    Imported,
    Listing,
    Stamp,
    Updated,
    Written,
)
from samovar_server.errors import ForbiddenError
from samovar_server.http.guards import FullAccess
from samovar_server.http.limits import check_request, enforce
from samovar_server.http.openapi import takes
from samovar_server.http.request import ADMIT, Admitted, AdmittedRequest, Upload, read
from samovar_server.http.schemas import Suggestions
from samovar_server.service import CurrentService, Service

router = APIRouter(prefix="/classifiers", tags=["Saved classifiers"], dependencies=[ADMIT])
predict_router = APIRouter(prefix="/classifiers", tags=["Saved classifiers"])  # for either key

_NAME = r"^[^\x00-\x1f\x7f/.][^\x00-\x1f\x7f/]*$"
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_UPLOAD = {"requestBody": {"required": True, "content": {"application/octet-stream": _BINARY}}}
# For browsers on plain HTTP, whose <img> requests say nothing of their origin.
_OWN_PAGES_ONLY = {"Cross-Origin-Resource-Policy": "same-origin"}


async def _condition(
    if_match: Annotated[str | None, Header(description="Write only at this revision.")] = None,
    if_none_match: Annotated[str | None, Header(description="`*` only creates.")] = None,
) -> Condition:
    return Condition(if_match, if_none_match)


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
AfterNumber = Annotated[str, Query(pattern=r"^[0-9]{0,18}$")]
Revision = Annotated[
    int | None, Query(ge=0, le=LAST_REVISION, description="By default, the present one.")
]
Conditions = Annotated[Condition, Depends(_condition)]


def _gives(*media_types: str) -> dict[str, Any]:
    """The arguments of a route whose reply is a file."""
    content = dict.fromkeys(media_types, _BINARY)
    return {"response_class": Response, "responses": {200: {"content": content}}}


def _etag(revision: int) -> dict[str, str]:
    return {"ETag": f'"{revision}"'}


def _attachment(file: str, revision: int) -> dict[str, str]:
    return _etag(revision) | {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file, safe='')}"
    }


def _reply(answer: Stamp) -> Response:
    return Response(answer.model_dump_json(), 200, _etag(answer.revision), "application/json")


def _intake(name: str, request: AdmittedRequest, service: Service) -> Intake:
    store = service.classifiers.store()
    return Intake(name, store, service.predictor, service.settings, request.cancelled)


def _open(
    name: str, body: AtRevision, request: AdmittedRequest, service: Service
) -> OpenClassifier:
    """The classifier, once there is memory to answer this request with it."""
    if body.changes:
        check_request(body.changes, service.settings, at="/changes")
    opened = OpenClassifier(
        _intake(name, request, service), body.revision, body.changes, body.use_names
    )
    request.reserve(body, examples=opened.n_to_fit, labels=opened.labels, options=opened.options)
    return opened


# Whole classifiers


@router.get("")
def list_classifiers(
    service: CurrentService,
    limit: PageSize = 1000,
    after: Annotated[str, Query(pattern=r"^[^\x00]*$")] = "",
) -> Listing:
    return service.classifiers.store().listing(limit=limit, after=after)


@router.get("/{name}", response_model=Contents)
def get_classifier(
    name: Name,
    service: CurrentService,
    revision: Revision = None,
    limit: PageSize = 1000,
    after: AfterNumber = "",
) -> Response:
    return _reply(service.classifiers.contents(name, revision, limit=limit, after=int(after or 0)))


@router.put("/{name}", response_model=Written, openapi_extra=takes(Save))
def put_classifier(
    name: Name,
    body: Annotated[Save, read(Save)],
    condition: Conditions,
    request: Admitted,
    service: CurrentService,
) -> Response:
    """Create the classifier, or replace its examples, classes and options."""
    request.reserve(body)
    with service.metrics.stage("store"):
        edit = _intake(name, request, service).additions(body, start_over=True)
        return _reply(
            service.classifiers.write(name, edit, condition, request.cancelled, create=True)
        )


@router.patch("/{name}", response_model=Written, openapi_extra=takes(Changes))
def change_classifier(
    name: Name,
    body: Annotated[Changes, read(Changes)],
    condition: Conditions,
    request: Admitted,
    service: CurrentService,
) -> Response:
    """Add, correct and remove examples, and set classes and options, all in one revision."""
    request.reserve(body, examples=len(body.update))
    with service.metrics.stage("store"):
        edit = _intake(name, request, service).changes(body, service.classifiers.state(name))
        return _reply(service.classifiers.write(name, edit, condition, request.cancelled))


@router.delete("/{name}", status_code=204)
def delete_classifier(name: Name, condition: Conditions, service: CurrentService) -> None:
    """Erase the classifier and its history."""
    service.classifiers.delete(name, condition)
    service.metrics.forget(name)


# Answers


@predict_router.post(
    "/{name}/predict", response_model=Classification, openapi_extra=takes(SavedPredict)
)
def predict(
    name: Name,
    body: Annotated[SavedPredict, read(SavedPredict)],
    full_access: FullAccess,
    request: Admitted,
    service: CurrentService,
) -> Response:
    """Classify the queries, as an episode with the saved support set and options would."""
    if body.changes and not full_access:
        raise ForbiddenError("`changes` needs the service's full key", code="forbidden_key")
    with service.metrics.stage("head"):
        answer = _open(name, body, request, service).classify(body.queries, body.options)
    if not body.changes:
        service.metrics.observe(name, answer)
    if not full_access:  # its holder may be anyone, and these tell of the examples
        answer.warnings = []
        for prediction in answer.predictions:
            if prediction.nearest:
                prediction.nearest.file = None
    return request.reply(answer, _etag(answer.revision or 0))


@router.post("/{name}/suggest", response_model=Suggestions, openapi_extra=takes(SavedSuggest))
def suggest(
    name: Name,
    body: Annotated[SavedSuggest, read(SavedSuggest)],
    request: Admitted,
    service: CurrentService,
) -> Response:
    """Of these unlabelled images, pick those whose labels would help most."""
    with service.metrics.stage("head"):
        opened = _open(name, body, request, service)
        picks = opened.suggest(body.queries, body.count)
    fingerprint = service.predictor.info.fingerprint
    answer = Suggestions(suggestions=picks, fingerprint=fingerprint, revision=opened.revision)
    return request.reply(answer, _etag(opened.revision))


# Examples


@router.post("/{name}/examples", response_model=Written, openapi_extra=takes(Save))
def add_examples(
    name: Name,
    body: Annotated[Save, read(Save)],
    condition: Conditions,
    request: Admitted,
    service: CurrentService,
) -> Response:
    """Add examples or classes, creating the classifier if need be. Safe to repeat."""
    request.reserve(body)
    with service.metrics.stage("store"):
        edit = _intake(name, request, service).additions(body)
        return _reply(
            service.classifiers.write(name, edit, condition, request.cancelled, create=True)
        )


@router.patch("/{name}/examples/{id}", response_model=Updated, openapi_extra=takes(Correction))
def relabel_example(
    name: Name,
    id: Id,
    body: Annotated[Correction, read(Correction)],
    condition: Conditions,
    request: Admitted,
    service: CurrentService,
) -> Response:
    """Change an example's label or box. It keeps its id."""
    length = len(body.label or "")
    enforce(service.settings, "max_label_length", length, "characters in a label", "/label")
    changes = Changes(update=[Update(id=id, **body.model_dump(exclude_unset=True))])
    edit = _intake(name, request, service).changes(changes, service.classifiers.state(name))
    written = service.classifiers.write(name, edit, condition, request.cancelled, show=id)
    return _reply(Updated(**dict(written), **dict(written.examples[0])))


@router.delete("/{name}/examples/{id}", status_code=204)
def delete_example(
    name: Name, id: Id, condition: Conditions, request: Admitted, service: CurrentService
) -> Response:
    """Remove an example. Earlier revisions keep it until they are erased."""
    written = service.classifiers.write(name, Edit(remove=[id]), condition, request.cancelled)
    return Response(None, 204, _etag(written.revision))


@router.get("/{name}/examples/{id}/thumbnail", **_gives("image/jpeg"))
def get_thumbnail(name: Name, id: Id, service: CurrentService) -> Response:
    jpeg = copies.thumbnail(service.classifiers.image(name, id))
    return Response(jpeg, 200, _OWN_PAGES_ONLY, "image/jpeg")


@router.get("/{name}/examples/{id}/image", **_gives("image/jpeg", "image/png"))
def get_image(name: Name, id: Id, request: Admitted, service: CurrentService) -> Response:
    """The stored copy of the whole picture."""
    copy = service.classifiers.image(name, id)
    return request.send(copy, copies.media_type(copy), _OWN_PAGES_ONLY)


# History


@router.get("/{name}/revisions")
def list_revisions(
    name: Name, service: CurrentService, limit: PageSize = 1000, after: AfterNumber = ""
) -> History:
    with service.classifiers.store().reading(name) as reader:
        return reader.history(limit=limit, after=int(after) if after else None)


@router.post("/{name}/revisions/{revision}/restore", response_model=Written)
def restore_revision(
    name: Name,
    revision: Annotated[int, Path(ge=0, le=LAST_REVISION, examples=[1])],
    condition: Conditions,
    service: CurrentService,
) -> Response:
    """Make a new revision with this one's examples, ids, classes and options."""
    return _reply(service.classifiers.restore(name, revision, condition))


@router.delete("/{name}/revisions", status_code=204)
def erase_revisions(
    name: Name, condition: Conditions, service: CurrentService, before: Revision = None
) -> Response:
    """Erase the earlier revisions, and every image that only they held."""
    return Response(None, 204, _etag(service.classifiers.erase_history(name, before, condition)))


# Files


@router.get("/{name}/archive", **_gives("application/zip"))
def export_archive(
    name: Name, request: Admitted, service: CurrentService, revision: Revision = None
) -> Response:
    """A zip of class folders, which also holds the features, boxes, classes and options."""
    with service.classifiers.store().reading(name) as reader:
        head = reader.head(revision)
        file = archive.write(reader, head, service.predictor.info.features_fingerprint)
    return request.download(file, "application/zip", _attachment(f"{name}.zip", head.number))


@router.put("/{name}/archive", response_model=Imported, openapi_extra=_UPLOAD)
def import_archive(
    name: Name,
    file: Upload,
    condition: Conditions,
    request: Admitted,
    service: CurrentService,
    split: Annotated[str | None, Query(max_length=100, description="By default, train.")] = None,
) -> Response:
    """Create the classifier from an export or any zip of labelled images, or replace it."""
    with file:
        zipped = archive.read(
            file, split, service.predictor.info.features_fingerprint, service.settings
        )
    request.reserve(examples=len(zipped.exported.add) + len(zipped.others))
    with service.metrics.stage("store"):
        edit = _intake(name, request, service).archive(zipped)
        written = service.classifiers.write(name, edit, condition, request.cancelled, create=True)
    return _reply(Imported(**dict(written), notes=zipped.notes))


@router.get("/{name}/onnx", **_gives("application/octet-stream"))
def export_onnx(
    name: Name, request: Admitted, service: CurrentService, revision: Revision = None
) -> Response:
    """The backbone and the fitted classifier, with its saved options, as one ONNX file."""
    opened = OpenClassifier(_intake(name, request, service), revision)
    request.reserve(examples=service.settings.max_images)  # the backbone is copied: one at a time
    headers = _attachment(f"{name}.onnx", opened.revision)
    return request.send(opened.to_onnx(), "application/octet-stream", headers)
