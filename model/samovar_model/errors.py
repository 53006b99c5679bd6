"""The one exception tree.

SamovarError
├── InputError          the caller can fix it
│   ├── ImageError      a file is not a readable image
│   └── LimitError      a stated limit is exceeded
├── ModelError          a bundle, its download or the device is unusable
├── InferenceError      the runtime failed on good input
└── CancelledError      the caller stopped waiting
"""

import threading
from typing import Self

from pydantic import ValidationError


class SamovarError(Exception):
    """Carries a stable `code`, and any `limit` that was passed.

    An error about one image has its `index`, and a `pointer` that also says in which list.
    """

    code = "error"
    index: int | None = None

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        pointer: str | None = None,
        limit: int | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.pointer = pointer
        self.limit = limit

    def at(self, pointer: str | None, index: int | None = None) -> Self:
        """A copy that points at an item, without the traceback and the image that it holds."""
        copy = type(self)(str(self), code=self.code, pointer=pointer, limit=self.limit)
        copy.index = index
        return copy


class InputError(SamovarError):
    code = "invalid_input"


class ImageError(InputError):
    code = "invalid_image"


class LimitError(InputError):
    code = "limit_exceeded"


class ModelError(SamovarError):
    code = "model_unusable"


class InferenceError(SamovarError):
    code = "inference_failed"


class CancelledError(SamovarError):
    code = "cancelled"


def check_cancelled(cancelled: threading.Event | None) -> None:
    if cancelled and cancelled.is_set():
        raise CancelledError("The caller stopped waiting.")


def first_cause(error: ValidationError) -> str:
    first = error.errors()[0]
    place, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
    return f"{place}: {cause}" if place else cause
