"""The client of a Samovar service. The names below are public; the modules are not."""

from samovar_client.asynchronous import AsyncClassifier, AsyncSamovarClient
from samovar_client.classifier import Classifier
from samovar_client.client import Prepared, SamovarClient
from samovar_client.errors import (
    AccessError,
    ConflictError,
    ImageError,
    InputError,
    LimitError,
    NotFoundError,
    SamovarError,
    UnavailableError,
)
from samovar_client.inputs import Boxed
from samovar_client.results import Classification, Example, Prediction, Revision, Suggestion

__all__ = [
    "AccessError",
    "AsyncClassifier",
    "AsyncSamovarClient",
    "Boxed",
    "Classification",
    "Classifier",
    "ConflictError",
    "Example",
    "ImageError",
    "InputError",
    "LimitError",
    "NotFoundError",
    "Prediction",
    "Prepared",
    "Revision",
    "SamovarClient",
    "SamovarError",
    "Suggestion",
    "UnavailableError",
]
