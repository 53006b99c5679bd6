"""All that can be computed from one image without knowing the task."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samovar_model.errors import InputError


@dataclass(frozen=True, eq=False)
class Embedding:
    digest: bytes  # SHA-256 of the image file
    values: NDArray[Any]  # features (D,); pixels where the backbone depends on the task (TEN)

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.save(buffer, self.values, allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, digest: bytes, data: bytes) -> "Embedding":
        return cls(digest, np.load(io.BytesIO(data), allow_pickle=False))


def require(outcomes: Iterable[Embedding | InputError], pointer: str) -> list[Embedding]:
    """Raise the first error, at a pointer such as `/queries/{}/image` with its index filled in."""
    embeddings = []
    for index, outcome in enumerate(outcomes):
        if isinstance(outcome, InputError):
            raise outcome.at(pointer.format(index))
        embeddings.append(outcome)
    return embeddings
