"""ONNX files in and out: a user's backbone as a bundle, and a fitted classifier as one graph."""

from samovar_model.interchange.importing import Preprocessing, import_backbone

__all__ = ["Preprocessing", "import_backbone"]
