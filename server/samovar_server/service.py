"""What all requests share."""

from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from fastapi import Depends, Request

from samovar_model import Predictor
from samovar_server.classifiers.shelf import Shelf
from samovar_server.errors import UnhealthyError
from samovar_server.http.admission import Admission
from samovar_server.observability.metrics import Metrics
from samovar_server.settings import Settings

_FAILURES_WHEN_UNHEALTHY = 3


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.predictor = Predictor(
            settings.model,
            device=settings.device,
            precision=settings.precision,
            threads=settings.threads,
            cache_mb=settings.cache_mb,
            max_pixels=settings.max_pixels,
        )
        self.shelf = Shelf(settings, self.predictor)
        self.admission = Admission(settings.max_requests)
        self.metrics = Metrics(self.predictor, self.admission)
        # A thread for each request: they mostly wait on the predictor, which shares out the cores.
        self.threads = ThreadPoolExecutor(settings.max_requests, thread_name_prefix="request")
        self.failures = 0  # of inference, in a row

    def check_health(self) -> None:
        if self.failures >= _FAILURES_WHEN_UNHEALTHY:
            raise UnhealthyError(f"inference has failed {self.failures} times in a row")

    def close(self) -> None:
        self.threads.shutdown()
        self.shelf.close()
        self.predictor.close()


async def _current_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


CurrentService = Annotated[Service, Depends(_current_service)]
