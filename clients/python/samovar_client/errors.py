"""The one exception tree.

SamovarError
├── InputError          the caller can fix it
│   ├── ImageError      a file cannot be read, or is no image
│   └── LimitError      one of the service's limits is exceeded
├── AccessError         the key is missing or wrong, or the service refuses this caller
├── NotFoundError       there is no such classifier, example or revision
├── ConflictError       the classifier is not at `if_revision`, so nothing was written
└── UnavailableError    the service stayed unreachable or overloaded, or timed out
"""

import re
from dataclasses import dataclass


@dataclass(eq=False)
class SamovarError(Exception):
    message: str
    code: str  # a stable name for the cause
    pointer: str | None = None  # the item at fault in the caller's lists: /queries/700/image
    file: str | None = None  # that item's path, if it has one
    limit: int | None = None
    status: int | None = None  # of the HTTP reply, if there was one

    def __post_init__(self) -> None:
        self.args = self.message, self.code  # so that it can be pickled

    @property
    def index(self) -> int | None:
        """The place of the image at fault in the list that `pointer` names."""
        found = re.match(r"/(?:support|queries)/(\d+)", self.pointer or "")
        return int(found[1]) if found else None

    def __str__(self) -> str:
        subject = self.file or self.pointer
        return f"{subject}: {self.message}" if subject else self.message


class InputError(SamovarError):
    pass


class ImageError(InputError):
    pass


class LimitError(InputError):
    pass


class AccessError(SamovarError):
    pass


class NotFoundError(SamovarError):
    pass


class ConflictError(SamovarError):
    pass


class UnavailableError(SamovarError):
    pass
