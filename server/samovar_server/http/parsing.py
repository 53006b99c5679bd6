"""From the bytes of a JSON or multipart body to a validated request, or to a short refusal."""

import codecs
import re
from typing import TypeVar

from multipart import parse_options_header
from pydantic import ValidationError

from samovar_model.errors import InputError
from samovar_server.errors import MalformedError, MediaTypeError
from samovar_server.http.forms import read_form
from samovar_server.http.limits import enforce, too_many_items
from samovar_server.http.schemas import Body, ExampleBody, QueryBody
from samovar_server.settings import Limits

B = TypeVar("B", bound=Body)

_PUNCTUATION = re.compile(rb'["\[\]{},]')
_REST_OF_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_EXPECTED = "expected a JSON object in UTF-8, or multipart/form-data; /docs shows both"


def parse(schema: type[B], body: bytes, content_type: str, limits: Limits) -> B:
    """Anything but multipart is read as JSON, since `curl -d` calls its JSON a form."""
    media_type, parameters = parse_options_header(content_type)
    try:
        if media_type == "multipart/form-data":
            return schema.model_validate(read_form(body, parameters.get("boundary", ""), limits))
        body = body.removeprefix(codecs.BOM_UTF8)
        if not re.match(rb'\s*[{\["]', body):
            raise MediaTypeError(_EXPECTED)
        _measure_json(body, limits)
        return schema.model_validate_json(body)
    except ValidationError as error:
        raise _explain(error, schema) from None


def _measure_json(text: bytes, limits: Limits) -> None:
    """Bound what parsing would multiply: `[0,0,…]` grows sixteenfold, and a string fivefold."""
    depth = position = 0
    for _ in range(16 * limits.max_images + 1000):  # an example takes 8 marks
        if not (mark := _PUNCTUATION.search(text, position)):
            return
        position = mark.end()
        if mark[0] == b'"':
            end = text.find(b'"', position)  # skips base64 far faster than a pattern can
            if end < 0 or text[end - 1 : end] == b"\\":
                position = _REST_OF_STRING.match(text, position).end()  # type: ignore[union-attr]
            else:
                position = end + 1
            length = position - mark.end() - 1
            enforce(limits, "max_string_bytes", length, "bytes in one JSON string")
        elif mark[0] in b"[{":
            depth += 1
            enforce(limits, "max_json_depth", depth, "levels of nesting")
        elif mark[0] in b"]}":
            depth -= 1
    raise too_many_items(limits)


def _explain(error: ValidationError, schema: type[Body]) -> InputError:
    """Report one fault, without its input. A misspelt field explains the missing one."""
    faults = error.errors(include_url=False, include_input=False)
    fault = next((f for f in faults if f["type"] == "extra_forbidden"), faults[0])
    path = [_shorten(str(step)).replace("~", "~0").replace("/", "~1") for step in fault["loc"]]
    pointer = "".join(f"/{step}" for step in path)
    match fault["type"]:
        case "json_invalid":
            return MalformedError(f"{fault['msg']}; {_EXPECTED}")
        case "extra_forbidden":
            owner = schema if len(path) == 1 else ExampleBody if path[0] == "support" else QueryBody
            code, message = "unknown_field", f"no such field; expected {_fields(owner)}"
        case "missing":
            code, message = "missing_field", "this field is required"
        case "model_type" if not path:
            code, message = "invalid_field", f"expected an object with {_fields(schema)}"
        case "bytes_type":
            code, message = "invalid_field", "expected an image as base64 or a data URL"
        case _:
            code, message = "invalid_field", fault["msg"].removeprefix("Value error, ")
    return InputError(message, code=code, pointer=pointer)


def _fields(schema: type[Body]) -> str:
    return ", ".join(schema.model_fields)


def _shorten(name: str) -> str:
    return name if len(name) <= 40 else f"{name[:40]}…"
