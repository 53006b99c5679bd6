"""Reads multipart/form-data into the shape that a JSON body has."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

from multipart import MultipartError, MultipartParser, ParserLimitReached

from samovar_model.errors import InputError
from samovar_server.errors import MalformedError
from samovar_server.http.limits import too_many_items
from samovar_server.settings import Limits


def read_form(body: bytes, boundary: str, limits: Limits) -> dict[str, Any]:
    """Files come as `support:LABEL` and `query`; other fields are the request's options."""
    form: dict[str, Any] = {}
    for name, file, content in _parts(body, boundary, limits):
        kind, _, label = name.partition(":")
        if file is not None and kind == "support" and label:
            form.setdefault("support", []).append({"label": label, "image": content})
        elif file is not None and name == "query":
            form.setdefault("queries", []).append({"id": file, "image": content})
        elif file is not None or kind in ("support", "query", "queries"):
            raise InputError(
                f"the form field {name[:40]!r} was not understood; send images as files,"
                " like -F support:LABEL=@a.jpg and -F query=@b.jpg",
                code="invalid_field",
            )
        else:
            form[name] = content
    return form


def _parts(body: bytes, boundary: str, limits: Limits) -> Iterator[tuple[str, str | None, bytes]]:
    """Each part's name, file name and content."""
    parser = MultipartParser(
        BytesIO(body),
        boundary,
        charset="latin-1",  # keeps the bytes, as a file's name need not be UTF-8
        part_limit=limits.max_images + 100,
        spool_limit=limits.max_body_bytes,
        memory_limit=limits.max_body_bytes,
    )
    try:
        for part in parser:
            file = part.filename and part.filename.encode("latin-1").decode(errors="replace")
            yield part.name.encode("latin-1").decode(), file, part.raw
            part.close()
    except ParserLimitReached as error:
        raise too_many_items(limits) from error
    except (MultipartError, UnicodeDecodeError) as error:
        raise MalformedError("expected whole multipart/form-data, with names in UTF-8") from error
