"""Reads multipart/form-data into the shape that a JSON body has."""

from typing import Any

from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File

from samovar_model.errors import InputError
from samovar_server.errors import MalformedError
from samovar_server.http.limits import too_many_items
from samovar_server.settings import MIB, Limits


def read_form(body: bytes, boundary: bytes | None, limits: Limits) -> dict[str, Any]:
    """Files come as `support:LABEL` and `query`; other fields are the request's options."""
    form: dict[str, Any] = {}
    try:
        for part in _split(body, boundary, limits):
            name = (part.field_name or b"").decode()
            kind, _, label = name.partition(":")
            if isinstance(part, File) and kind == "support" and label:
                form.setdefault("support", []).append({"label": label, "image": _content(part)})
            elif isinstance(part, File) and name == "query":
                file_name = (part.file_name or b"").decode(errors="replace")
                form.setdefault("queries", []).append({"id": file_name, "image": _content(part)})
            elif isinstance(part, File) or kind in ("support", "query", "queries"):
                raise InputError(
                    f"the form field {name[:40]!r} was not understood; send images as files,"
                    " like -F support:LABEL=@a.jpg and -F query=@b.jpg",
                    code="invalid_field",
                )
            else:
                form[name] = (part.value or b"").decode()
    except (FormParserError, UnicodeDecodeError) as error:
        raise MalformedError("expected whole multipart/form-data, with names in UTF-8") from error
    return form


def _split(body: bytes, boundary: bytes | None, limits: Limits) -> list[Field | File]:
    parts: list[Field | File] = []
    ended: list[bool] = []
    parser = FormParser(
        "multipart/form-data",
        on_field=parts.append,
        on_file=parts.append,
        on_end=lambda: ended.append(True),
        boundary=boundary,
        config={"MAX_MEMORY_FILE_SIZE": len(body)},  # never on disk
    )
    for start in range(0, len(body), MIB):
        parser.write(body[start : start + MIB])
        if len(parts) > limits.max_images + 100:
            raise too_many_items(limits)
    if not ended:
        raise FormParserError("the closing boundary is missing")
    return parts


def _content(file: File) -> bytes:
    with file.file_object as content:
        content.seek(0)
        return content.read()
