"""Completes the OpenAPI document: routes read their own bodies, so FastAPI cannot see them."""

import base64
import io
from typing import Any

from fastapi import FastAPI
from PIL import Image
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from samovar_server.http import problems, schemas

_REFERENCE = "#/components/schemas/{model}"
_BODIES = (
    schemas.Episode,
    schemas.Support,
    schemas.PredictRequest,
    schemas.SuggestRequest,
    schemas.Relabel,
)
_PROBLEM = {
    "description": "An RFC 9457 problem",
    "content": {problems.MEDIA_TYPE: {"schema": {"$ref": _REFERENCE.format(model="Problem")}}},
}

PROBLEMS: dict[int | str, dict[str, Any]] = {"4XX": _PROBLEM, "5XX": _PROBLEM}
DESCRIPTION = """\
Classify images from a few labelled examples of each class, with uncertainty.

Routes that take images accept JSON, as shown, or a form of files:
`curl -F support:cat=@a.jpg -F support:dog=@b.jpg -F query=@c.jpg URL/episodes/predict`.
"""


def takes(schema: type[schemas.Body]) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads this body."""
    content = {"schema": {"$ref": _REFERENCE.format(model=schema.__name__)}}
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def install(app: FastAPI) -> None:
    describe_routes = app.openapi

    def describe() -> dict[str, Any]:
        document = describe_routes()
        document["components"]["schemas"] |= _components()
        return document

    app.openapi = describe  # type: ignore[method-assign]


def _components() -> dict[str, Any]:
    models: list[type[BaseModel]] = [*_BODIES, problems.Problem]
    _, document = models_json_schema([(m, "validation") for m in models], ref_template=_REFERENCE)
    components: dict[str, Any] = document["$defs"]
    example = {
        "support": [{"label": colour, "image": _swatch(colour)} for colour in ("red", "blue")],
        "queries": [{"id": "crimson.png", "image": _swatch("crimson")}],
        "label": "red",
    }
    for body in _BODIES:
        fields = {name: example[name] for name in body.model_fields if name in example}
        components[body.__name__]["examples"] = [fields]
    return components


def _swatch(colour: str) -> str:
    png = io.BytesIO()
    Image.new("RGB", (8, 8), colour).save(png, "PNG")
    return base64.b64encode(png.getvalue()).decode()
