"""Few-shot image classification in process. The names below are public; the modules are not."""

from samovar_model.errors import ImageError, InputError, LimitError, ModelError, SamovarError
from samovar_model.predictor import Predictor
from samovar_model.results import Classification, Prediction

__all__ = [
    "Classification",
    "ImageError",
    "InputError",
    "LimitError",
    "ModelError",
    "Prediction",
    "Predictor",
    "SamovarError",
]
