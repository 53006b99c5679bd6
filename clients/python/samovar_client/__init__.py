"""The client of a Samovar service. The names below are public; the modules are not."""

from samovar_client.asynchronous import AsyncClassifier, AsyncSamovarClient
from samovar_client.classifier import Classifier
from samovar_client.client import SamovarClient
from samovar_client.errors import (
    AccessError,
    ImageError,
    InputError,
    LimitError,
    NotFoundError,
    SamovarError,
    UnavailableError,
)
from samovar_client.results import Classification, Example, Prediction, Suggestion

__all__ = [
    "AccessError",
    "AsyncClassifier",
    "AsyncSamovarClient",
    "Classification",
    "Classifier",
    "Example",
    "ImageError",
    "InputError",
    "LimitError",
    "NotFoundError",
    "Prediction",
    "SamovarClient",
    "SamovarError",
    "Suggestion",
    "UnavailableError",
]
