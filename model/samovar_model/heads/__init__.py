"""The heads, by the `kind` that bundles and recipes name them with."""

from typing import Annotated, TypeAlias

from pydantic import Field

from samovar_model.heads.paper import PaperHead
from samovar_model.heads.prototypes import PrototypeHead
from samovar_model.heads.whitened import WhitenedHead

AnyHead: TypeAlias = Annotated[
    WhitenedHead | PaperHead | PrototypeHead, Field(discriminator="kind")
]
