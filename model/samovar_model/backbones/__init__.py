"""Pictures to features. The names below are what training shares with serving."""

from samovar_model.backbones.base import Backbone, preprocess
from samovar_model.backbones.embedder import Embedder
from samovar_model.backbones.runtime import Device, usable_cores
from samovar_model.backbones.specs import BACKBONE_FILE, AnyBackbone, BackboneSpec, OnnxFile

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
