"""The parameters, and the steps, that the routes of saved classifiers have in common."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Response

from samovar_server.classifiers.bodies import LAST_REVISION, Condition, Save
from samovar_server.classifiers.intake import Intake
from samovar_server.classifiers.replies import Stamp
from samovar_server.http.request import ADMIT, AdmittedRequest
from samovar_server.service import Service

_NAME = r"^[^\x00-\x1f\x7f/.][^\x00-\x1f\x7f/]*$"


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
PageSize = Annotated[int, Query(ge=1, le=10_000)]
AfterNumber = Annotated[str, Query(pattern=r"^[0-9]{0,18}$")]
Revision = Annotated[
    int | None, Query(ge=0, le=LAST_REVISION, description="By default, the present one.")
]
Conditions = Annotated[Condition, Depends(_condition)]


def new_router() -> APIRouter:
    return APIRouter(prefix="/classifiers", tags=["Saved classifiers"], dependencies=[ADMIT])


def etag(revision: int) -> dict[str, str]:
    return {"ETag": f'"{revision}"'}


def stamped(answer: Stamp) -> Response:
    return Response(answer.model_dump_json(), 200, etag(answer.revision), "application/json")


def new_intake(name: str, request: AdmittedRequest, service: Service) -> Intake:
    store = service.classifiers.store()
    return Intake(name, store, service.predictor, service.settings, request.cancelled)


def save(
    name: str,
    body: Save,
    condition: Condition,
    request: AdmittedRequest,
    service: Service,
    *,
    start_over: bool,
) -> Response:
    """Write the body's examples, classes and options, and create the classifier if need be."""
    request.reserve(body)
    with service.metrics.stage("store"):
        edit = new_intake(name, request, service).additions(body, start_over=start_over)
        return stamped(
            service.classifiers.write(name, edit, condition, request.cancelled, create=True)
        )
