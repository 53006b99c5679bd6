"""What goes into the store and comes out of it, free of SQLAlchemy's slow import."""

from dataclasses import dataclass

from pydantic import BaseModel, Field

from samovar_model import Embedding

_NEXT = Field(description="Pass it as `after` for the next page; null on the last.")


@dataclass(frozen=True)
class NewExample:
    label: str
    image: bytes  # the copy to keep
    embedding: Embedding  # of the original


class SavedExample(BaseModel):
    id: str
    label: str


class Summary(BaseModel):
    name: str
    n_classes: int
    n_examples: int


class Listing(BaseModel):
    classifiers: list[Summary]
    next: str | None = _NEXT


class Contents(Summary):
    labels: dict[str, int] = Field(description="The number of examples of each label.")
    examples: list[SavedExample] = Field(description="One page, oldest first.")
    next: str | None = _NEXT


class Written(Summary):
    examples: list[SavedExample] = Field(description="One for each image sent, in order.")
