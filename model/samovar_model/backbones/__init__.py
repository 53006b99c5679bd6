"""Pictures to features. The names below are what training shares with serving."""

from typing import Annotated, TypeAlias

from pydantic import Field

from samovar_model.backbones.base import Backbone, preprocess
from samovar_model.backbones.embedder import Embedder
from samovar_model.backbones.patches import Dinov2Patches
from samovar_model.backbones.pretrained import Dinov2, Joined, Siglip
from samovar_model.backbones.runtime import Device, usable_cores
from samovar_model.backbones.specs import BACKBONE_FILE, BackboneSpec, OnnxFile
from samovar_model.backbones.staged import Staged

# A new family is one entry here.
AnyBackbone: TypeAlias = Annotated[
    Dinov2 | Dinov2Patches | Siglip | Joined | Staged | OnnxFile, Field(discriminator="kind")
]

__all__ = [
    "BACKBONE_FILE",
    "AnyBackbone",
    "Backbone",
    "BackboneSpec",
    "Device",
    "Embedder",
    "OnnxFile",
    "preprocess",
    "usable_cores",
]
