"""What answers queries, whether a model in this process or a service."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import samovar_client
    import samovar_model

Classification: TypeAlias = "samovar_model.Classification | samovar_client.Classification"
Prediction: TypeAlias = "samovar_model.Prediction | samovar_client.Prediction"


@dataclass(frozen=True)
class Failure:
    id: str | None
    error: str


Row: TypeAlias = "Prediction | Failure"


@dataclass(frozen=True)
class Source:
    heading: Classification  # the reply to no queries: labels, warnings and options
    files: dict[str, str]  # the examples' files, by pointer
    batch_size: int
    answer: Callable[[list[Path]], Iterable[Row]]  # a row for each file, in any order


def id_of(path: Path) -> str:
    """The path as text, with any bytes that are not UTF-8 spelt out."""
    return os.fsencode(path).decode(errors="backslashreplace")
