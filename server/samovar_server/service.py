"""What all requests share."""

from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Request

from samovar_model import Predictor
from samovar_server.classifiers.saved import SavedClassifiers
from samovar_server.http.admission import Admission
from samovar_server.observability.health import Health
from samovar_server.observability.metrics import Metrics
from samovar_server.settings import MIB, Settings


class Service:
    def __init__(self, settings: Settings) -> None:
        self.predictor = Predictor(
            settings.model,
            device=settings.device,
            precision=settings.precision,
            threads=settings.threads,
            cache_mb=settings.cache_mb,
            fit_cache_mb=settings.fit_cache_mb,
            max_pixels=settings.max_pixels,
        )
        images_that_fit = max(1, settings.features_mb * MIB // self.predictor.info.embedding_bytes)
        settings = replace(settings, max_images=min(settings.max_images, images_that_fit))
        self.settings = settings
        self.classifiers = SavedClassifiers(settings, self.predictor.info)
        self.admission = Admission(settings)
        self.metrics = Metrics(self.predictor, self.admission)
        self.predictor.embed_each = self.metrics.stage("embed")(self.predictor.embed_each)  # type: ignore[method-assign]
        self.health = Health(self.predictor)

    def close(self) -> None:
        self.classifiers.close()
        self.predictor.close()


async def _current_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


CurrentService = Annotated[Service, Depends(_current_service)]
