"""The main route: a support set and queries in, predictions out, and nothing kept."""

from typing import Annotated

from fastapi import APIRouter, Response

from samovar_model import Classification
from samovar_server.http.openapi import takes
from samovar_server.http.request import Admitted, read
from samovar_server.http.schemas import Episode
from samovar_server.service import CurrentService

router = APIRouter(tags=["Episodes"])


@router.post("/episodes/predict", response_model=Classification, openapi_extra=takes(Episode))
def predict_episode(
    episode: Annotated[Episode, read(Episode)], request: Admitted, service: CurrentService
) -> Response:
    """Classify the queries, given a few labelled examples of each class."""
    request.reserve(episode)
    with service.metrics.stage("head"):
        answer = service.predictor.classify(
            episode.support, episode.queries, cancelled=request.cancelled, **episode.options
        )
    return request.reply(answer)
