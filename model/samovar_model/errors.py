"""The one exception tree.

SamovarError
├── InputError          the caller can fix it
│   ├── ImageError      a file is not a readable image
│   └── LimitError      a stated limit is exceeded
├── ModelError          a bundle, its download or the device is unusable
├── InferenceError      the runtime failed on good input
└── CancelledError      the caller stopped waiting
"""

from typing import Self

from pydantic import ValidationError


class SamovarError(Exception):
    """Carries a stable `code`, a JSON `pointer` to the item at fault, and any `limit` passed."""

    code = "error"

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

    def at(self, pointer: str | None) -> Self:
        """A copy that points at an item, without the traceback and the image that it holds."""
        return type(self)(str(self), code=self.code, pointer=pointer, limit=self.limit)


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


def first_cause(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
