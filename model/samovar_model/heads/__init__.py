"""Features to a Gaussian over classifiers. Bundles and recipes name a head by its `kind`."""

from typing import Annotated, TypeAlias

from pydantic import Field

from samovar_model.heads.base import Floats, Noise, Task, class_means
from samovar_model.heads.gaussian import Gaussian
from samovar_model.heads.paper import PaperHead
from samovar_model.heads.prototypes import PrototypeHead
from samovar_model.heads.whitened import WhitenedHead

__all__ = ["AnyHead", "Floats", "Gaussian", "Noise", "Task", "WhitenedHead", "class_means"]

AnyHead: TypeAlias = Annotated[
    WhitenedHead | PaperHead | PrototypeHead, Field(discriminator="kind")
]
