"""A bundle, loaded and running: what a predictor and its classifiers share."""

import os
import threading
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from samovar_model.backbones import Device, Embedder
from samovar_model.backbones.base import fingerprint_of
from samovar_model.backbones.runtime import Arithmetic
from samovar_model.backbones.staged import Staged
from samovar_model.bundle import HEAD_FILE, SHIPPED, Bundle
from samovar_model.errors import InferenceError, InputError, ModelError
from samovar_model.heads import Floats
from samovar_model.inference.cascade import fit_cascade
from samovar_model.inference.fit import Fit, SupportSet
from samovar_model.inference.whole_images import WholeImageFit
from samovar_model.inputs import Embedding
from samovar_model.patches import fit_patches
from samovar_model.results import ModelInfo


class Machine(BaseModel, frozen=True):
    device: Device
    precision: Arithmetic
    threads: PositiveInt | None
    cache_mb: NonNegativeInt | None
    max_pixels: int


class Model:
    """It pickles as its name or folder, and opens again where it is unpickled."""

    def __init__(self, source: str | Path, machine: Machine) -> None:
        self.bundle, self._machine = Bundle.load(source), machine
        manifest, folder = self.bundle.manifest, self.bundle.folder.resolve()
        self._source = folder.name if folder.parent == SHIPPED.resolve() else folder
        backbone = manifest.backbone.open(
            folder, manifest.image_size, machine.device, machine.precision, self.bundle.checksums
        )
        self.embedder = Embedder(
            backbone,
            threads=machine.threads,
            cache_mb=machine.cache_mb,
            max_pixels=machine.max_pixels,
        )
        try:
            self.n_features = self.try_one_image()
        except InferenceError as error:
            raise ModelError(f"The model in {folder} does not run. {error}") from error
        self.embedder.close()  # with no thread running, a new model survives a fork
        self.bundle.check_params(self.n_features)
        spec = manifest.backbone
        self._first = Bundle.load(spec.first) if isinstance(spec, Staged) else None

        # What the model is, on whichever machine it runs.
        self.identity = fingerprint_of(
            manifest.model_dump_json(include={"image_size", "backbone", "head"}),
            [self.bundle.checksums[name] for name in (HEAD_FILE, *spec.files)],
            *([self._first.checksums[HEAD_FILE]] if self._first else []),
        )
        self.info = ModelInfo(
            name=manifest.name,
            fingerprint=fingerprint_of(self.identity, backbone.fingerprint),
            features_fingerprint=backbone.fingerprint,
            provider=backbone.provider,
            precision=backbone.precision,
            image_size=backbone.image_size,
            threads=self.embedder.threads,
            reads_text=backbone.reads_text and manifest.head.reads_names,
            explains=backbone.keeps_patches,
            embedding_bytes=backbone.embedding_bytes(self.n_features),
        )

    def try_one_image(self) -> int:
        """Take a picture through the whole backbone, past the cache, and count its features."""
        (features,) = self.embedder.run([self.embedder.backbone.try_one_image])
        if features.ndim != 2 or features.dtype != "float32":
            raise InferenceError("The backbone must give one vector of float32 for each image.")
        return int(features.shape[1])

    def check_can(self, *, read_text: bool = False, explain: bool = False) -> None:
        if read_text and not self.info.reads_text:
            raise InputError(
                f"The model '{self.info.name}' reads no text, so it cannot use descriptions or "
                "classes with no examples. The model 'best' can.",
                code="unsupported",
                pointer="/classes",
            )
        if explain and not self.info.explains:
            raise InputError(
                f"The model '{self.info.name}' gives no evidence. The model 'detail' does.",
                code="unsupported",
                pointer="/explain",
            )

    def fit(self, support: SupportSet, cancelled: threading.Event | None) -> Fit:
        head, params = self.bundle.manifest.head, self.bundle.params
        fit = fit_patches if self.embedder.backbone.keeps_patches else WholeImageFit.of
        thorough = fit(head, params, self.embedder, support, cancelled)
        if not (first := self._first):
            return thorough
        quick = partial(fit, first.manifest.head, first.params, self.embedder, cancelled=cancelled)
        return fit_cascade(quick, thorough, support)

    def describe(self, images: list[Embedding], cancelled: threading.Event | None) -> Floats:
        """Unit vectors (B, D) whose cosine says how alike two images are, in any task."""
        features = self.embedder.features(images, None, cancelled)
        descriptions: Floats = self.bundle.manifest.head.describe(self.bundle.params, features)
        return descriptions

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._source, self._machine, self.identity)


def _reopen(source: str | Path, machine: Machine, identity: str) -> Model:
    return _open_once(source, machine, identity, os.getpid())  # workers do not survive a fork


@cache
def _open_once(source: str | Path, machine: Machine, identity: str, process: int) -> Model:
    model = Model(source, machine)
    if model.identity != identity:
        raise ModelError(
            f"This classifier was fitted on another version of the model '{source}'. Fit it again.",
            code="other_model",
        )
    return model
