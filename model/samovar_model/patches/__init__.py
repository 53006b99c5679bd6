"""Fits that read an image's patches, for small defects and small objects.

docs/guides/inspection.md gives the method. The support set alone decides which fit it gets.
"""

import threading
from functools import partial

from samovar_model.backbones import Embedder
from samovar_model.backbones.patches import Scan
from samovar_model.heads.base import Head, Params
from samovar_model.inference.fit import Fit, SupportSet
from samovar_model.inference.whole_images import WholeImageFit
from samovar_model.patches.base import Workers
from samovar_model.patches.inspection import DefectFit, GoodOnlyFit
from samovar_model.patches.objects import ObjectFit, OrdinaryFit
from samovar_model.patches.roles import good_class


def fit_patches(
    head: Head,
    params: Params,
    embedder: Embedder,
    support: SupportSet,
    cancelled: threading.Event | None,
) -> Fit:
    workers = Workers(embedder, cancelled)
    fit_head = partial(WholeImageFit.of, head, params, embedder, cancelled=cancelled)
    scans = [Scan.of(example) for example in support.embeddings]
    boxed = any(scan.is_boxed for scan in scans)
    if len(support.labels) == 1:
        if not boxed:
            return GoodOnlyFit.of(fit_head, workers, support)
    elif (good := good_class(workers, scans, support.classes)) is not None:
        return DefectFit.of(fit_head, workers, support, good)
    return ObjectFit.of(fit_head, workers, support) if boxed else OrdinaryFit.of(fit_head, support)
