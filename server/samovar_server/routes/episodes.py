"""The main route: a support set and queries in, predictions out, and nothing kept."""

from collections.abc import Sequence

from fastapi import APIRouter, Response

from samovar_model.embedding import require
from samovar_model.results import Classification
from samovar_server.http.job import CurrentJob, Job
from samovar_server.http.openapi import takes
from samovar_server.http.schemas import Episode, Query

router = APIRouter(tags=["Episodes"])


@router.post("/episodes/predict", response_model=Classification, openapi_extra=takes(Episode))
async def predict_episode(job: CurrentJob) -> Response:
    """Classify the queries, given a few labelled examples of each class."""
    episode = await job.read(Episode)
    await job.reserve(
        images=len(episode.support) + len(episode.queries),
        queries=len(episode.queries),
        labels={example.label for example in episode.support},
    )
    return await job.reply(await job.run(_classify, job, episode))


def _classify(job: Job, episode: Episode) -> Classification:
    # One call for all the images, so that no core idles between the support set and the queries.
    outcomes = job.embed(
        [example.image for example in episode.support] + [query.image for query in episode.queries]
    )
    support = require(outcomes[: len(episode.support)], "/support/{}/image")
    queries = require(outcomes[len(episode.support) :], "/queries/{}/image")
    with job.stage("head"):
        classifier = job.predictor.fit([example.label for example in episode.support], support)
        return with_ids(classifier.predict(queries, episode, job.gone), episode.queries)


def with_ids(answer: Classification, queries: Sequence[Query]) -> Classification:
    for prediction, query in zip(answer.predictions, queries, strict=True):
        prediction.id = query.id
    return answer
