"""Completes the OpenAPI document: routes read their own bodies, so FastAPI cannot see them."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from samovar_server.http import problems

_REFERENCE = "#/components/schemas/{model}"
_referenced: list[type[BaseModel]] = []

# GIFs of one pixel, so that the examples in /docs can be sent as they are.
_RED = "R0lGODdhAQABAIEAAP8AAAAAAAAAAAAAACwAAAAAAQABAAAIBAABBAQAOw=="
_BLUE = "R0lGODdhAQABAIEAAAAA/wAAAAAAAAAAACwAAAAAAQABAAAIBAABBAQAOw=="
_CRIMSON = "R0lGODdhAQABAIEAANwUPAAAAAAAAAAAACwAAAAAAQABAAAIBAABBAQAOw=="
_EXAMPLE = {
    "support": [{"label": "red", "image": _RED}, {"label": "blue", "image": _BLUE}],
    "queries": [{"id": "crimson.gif", "image": _CRIMSON}],
    "label": "red",
}


def _refer_to(model: type[BaseModel]) -> dict[str, str]:
    _referenced.append(model)
    return {"$ref": _REFERENCE.format(model=model.__name__)}


def takes(schema: type[BaseModel]) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads this body."""
    example = {name: value for name, value in _EXAMPLE.items() if name in schema.model_fields}
    content = {"application/json": {"schema": _refer_to(schema), "example": example}}
    return {"requestBody": {"required": True, "content": content}}


def install(app: FastAPI) -> None:
    describe_routes = app.openapi

    def describe() -> dict[str, Any]:
        document = describe_routes()
        models = [(model, "validation") for model in _referenced]
        _, schemas = models_json_schema(models, ref_template=_REFERENCE)  # type: ignore[arg-type]
        document["components"]["schemas"] |= schemas["$defs"]
        return document

    app.openapi = describe  # type: ignore[method-assign]


PROBLEM = {
    "description": "An RFC 9457 problem",
    "content": {problems.MEDIA_TYPE: {"schema": _refer_to(problems.Problem)}},
}
