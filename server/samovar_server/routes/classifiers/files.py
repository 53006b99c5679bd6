"""A classifier as a zip, in and out, and as an ONNX file."""

from typing import IO, Annotated
from urllib.parse import quote

from fastapi import Depends, Query, Response

from samovar_server.classifiers import archive
from samovar_server.classifiers.answering import OpenClassifier
from samovar_server.classifiers.replies import Imported
from samovar_server.http.openapi import BINARY, gives
from samovar_server.http.request import Admitted
from samovar_server.routes.classifiers.shared import (
    Conditions,
    Name,
    Revision,
    etag,
    new_intake,
    new_router,
    stamped,
)
from samovar_server.service import CurrentService

router = new_router()

_UPLOAD = {"requestBody": {"required": True, "content": {"application/octet-stream": BINARY}}}


async def _upload(request: Admitted, service: CurrentService) -> IO[bytes]:
    limit = archive.largest_upload(service.predictor.info, service.settings)
    return await request.receive(limit, compressed=True)


def _attachment(file: str, revision: int) -> dict[str, str]:
    return etag(revision) | {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file, safe='')}"
    }


@router.get("/{name}/archive", **gives("application/zip"))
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
    file: Annotated[IO[bytes], Depends(_upload)],
    condition: Conditions,
    request: Admitted,
    service: CurrentService,
    split: Annotated[str | None, Query(max_length=100, description="By default, train.")] = None,
) -> Response:
    """Create the classifier from an export or any zip of labelled images, or replace it."""
    with file:
        zipped = archive.read(
            file,
            split,
            service.predictor.info,
            service.settings,
            reserve=lambda count: request.reserve(examples=count),
        )
    with service.metrics.stage("store"):
        edit = new_intake(name, request, service).archive(zipped)
        written = service.classifiers.write(name, edit, condition, request.cancelled, create=True)
    return stamped(Imported(**dict(written), notes=zipped.notes))


@router.get("/{name}/onnx", **gives("application/octet-stream"))
def export_onnx(
    name: Name, request: Admitted, service: CurrentService, revision: Revision = None
) -> Response:
    """The backbone and the fitted classifier, with its saved options, as one ONNX file."""
    opened = OpenClassifier(new_intake(name, request, service), revision)
    request.reserve(examples=service.settings.max_images)  # the backbone is copied: one at a time
    headers = _attachment(f"{name}.onnx", opened.revision)
    return request.send(opened.to_onnx(), "application/octet-stream", headers)
