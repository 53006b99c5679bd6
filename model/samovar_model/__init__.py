"""Few-shot image classification in process. The names below are public; the modules are not."""

from samovar_model.classifier import Classifier
from samovar_model.errors import ImageError, InputError, LimitError, ModelError, SamovarError
from samovar_model.inputs import Box, Embedding, Example, Query
from samovar_model.predictor import Predictor
from samovar_model.results import Classification, Options, Prediction, Suggestion

__all__ = [
    "Box",
    "Classification",
    "Classifier",
    "Embedding",
    "Example",
    "ImageError",
    "InputError",
    "LimitError",
    "ModelError",
    "Options",
    "Prediction",
    "Predictor",
    "Query",
    "SamovarError",
    "Suggestion",
]
