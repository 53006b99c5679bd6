"""The bodies of requests."""

import binascii
from typing import Annotated, Any

import pybase64
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidateAs,
    ValidationInfo,
    WithJsonSchema,
)

from samovar_model import Example, Options, Query, Suggestion

_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def _decode_image(text: bytes, info: ValidationInfo) -> bytes:
    if info.mode != "json":
        return text  # an uploaded file
    if text[:5].lower() == b"data:":
        text = text.partition(b",")[2]
    try:
        return pybase64.b64decode(text, validate=True)
    except binascii.Error:  # only other dialects pay for a copy
        text = text.translate(_FROM_URL_SAFE, delete=b"= \t\r\n")
    try:
        return pybase64.b64decode(text, validate=True, padded=False)
    except binascii.Error:
        raise ValueError(
            "expected an image's bytes as base64 or a data URL; URLs and paths are never opened"
        ) from None


def _check_label(label: str) -> str:
    if not label.strip() or "\0" in label:
        raise ValueError("expected a label that is not blank and has no NUL character")
    return label


def _wrap_bare_image(query: Any) -> Any:
    return {"image": query} if isinstance(query, str) else query


Image = Annotated[
    bytes,
    AfterValidator(_decode_image),
    WithJsonSchema({"type": "string", "description": "An image file, as base64 or a data URL."}),
]
Label = Annotated[
    str,
    AfterValidator(_check_label),
    WithJsonSchema({"type": ["string", "number"], "description": "A number is read as its text."}),
]


class Body(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class ExampleBody(Body, title="Example"):
    label: Label
    image: Image


class QueryBody(Body, title="Query"):
    image: Image
    id: str | None = Field(default=None, max_length=4096, description="Comes back in the answer.")


SentExample = Annotated[Example, ValidateAs(ExampleBody, lambda sent: Example(**vars(sent)))]
SentQuery = Annotated[
    Query,
    ValidateAs(QueryBody, lambda sent: Query(**vars(sent))),
    BeforeValidator(_wrap_bare_image, json_schema_input_type=QueryBody | Image),
]


class Support(Body):
    support: list[SentExample] = Field(min_length=1, fail_fast=True)


class Queries(Body):
    queries: list[SentQuery] = Field(fail_fast=True)


class PredictRequest(Options, Queries):
    @property
    def options(self) -> dict[str, Any]:
        """Those that were sent, as arguments for `classify`."""
        return self.model_dump(include=set(Options.model_fields), exclude_unset=True)


class Episode(PredictRequest, Support):
    pass


class SuggestRequest(Queries):
    # Each pick compares all pairs in a shortlist that grows with the count.
    count: int = Field(default=10, ge=1, le=1000, description="The most images to suggest.")


class Relabel(Body):
    label: Label


class Suggestions(BaseModel):
    suggestions: list[Suggestion] = Field(description="The most useful to label first.")
