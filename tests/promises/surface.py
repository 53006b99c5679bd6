"""Describes what programs may rely on. At each release, add its record:

python tests/promises/surface.py > tests/promises/releases/COMMIT.json
"""

import importlib
import inspect
import json
import pkgutil
import tempfile
from pathlib import Path

import typer
from pydantic import BaseModel

from samovar_cli.main import app
from samovar_server import Settings, create_app

PACKAGES = ["samovar_client", "samovar_model", "samovar_server", "samovar_training"]
TINY = Path(__file__).parents[1] / "fixtures/bundle-v1"
ALSO_PUBLIC = ["samovar_model.SamovarClassifier", "samovar_model.piles.ClassifyBatch"]
HANDLES = [  # users are given these, and never build them
    "samovar_client.AsyncClassifier",
    "samovar_client.Classifier",
    "samovar_client.Prepared",
    "samovar_model.Classifier",
    "samovar_model.Embedding",
]
INTERNAL = [  # as their classes' docstrings say
    "samovar_model.Embedding.to_bytes",
    "samovar_model.Predictor.check",
    "samovar_model.Predictor.fit(key)",
    "samovar_model.Predictor.fitted",
    "samovar_model.Predictor.stats",
]


def parameters(function):
    """Each parameter's place (None if keyword-only), and whether it is required."""
    listed = inspect.signature(function).parameters.values()
    return {
        p.name: {
            "place": None if p.kind == p.KEYWORD_ONLY else place,
            "required": p.default is p.empty,
        }
        for place, p in enumerate(p for p in listed if p.name != "self")
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }


def members(name, thing):
    """Functions and methods with their parameters; fields and base classes with none."""
    if inspect.isclass(thing) and issubclass(thing, BaseModel):
        yield name, {}
        yield from ((f"{name}.{field}", {}) for field in thing.model_fields)
        schema = thing.model_json_schema(ref_template="#/components/schemas/{model}")
        document = {"components": {"schemas": schema.get("$defs", {})}}
        nested = (path for path, _ in fields(schema, document) if path.count("/") > 1)
        yield from ((name + path.replace("/", "."), {}) for path in nested)
        return
    yield name, parameters(thing) if callable(thing) and name not in HANDLES else {}
    if inspect.isclass(thing):
        if issubclass(thing, Exception):
            yield from ((f"{name} is {base.__name__}", {}) for base in thing.__mro__[1:])
        for method, function in inspect.getmembers(thing, inspect.isfunction):
            is_ours = function.__module__.startswith("samovar")
            if is_ours and (not method.startswith("_") or method in ("__enter__", "__aenter__")):
                yield f"{name}.{method}", parameters(function)


def python_names():
    listed = [f"{p}.{name}" for p in PACKAGES for name in importlib.import_module(p).__all__]
    for name in listed + ALSO_PUBLIC:
        for member, takes in members(name, pkgutil.resolve_name(name)):
            if member not in INTERNAL:
                yield member, {p: takes[p] for p in takes if f"{member}({p})" not in INTERNAL}


def commands(command, name="samovar"):
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    flags = [p for p in command.params if p not in arguments]
    yield (
        name,
        {f"argument {n}": {"place": n, "required": p.required} for n, p in enumerate(arguments)}
        | {
            flag: {"place": None, "required": p.required}
            for p in flags
            for flag in p.opts + p.secondary_opts
        },
    )
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, f"{name} {word}")


def fields(schema, document, path="", seen=()):
    """Every field at any depth of a JSON schema, and whether its object requires it."""
    if reference := schema.get("$ref"):
        if reference not in seen:
            target = document["components"]["schemas"][reference.rpartition("/")[2]]
            yield from fields(target, document, path, (*seen, reference))
        return
    for part in [*schema.get("anyOf", []), *([schema["items"]] if "items" in schema else [])]:
        yield from fields(part, document, path, seen)
    for name, part in schema.get("properties", {}).items():
        yield f"{path}/{name}", name in schema.get("required", [])
        yield from fields(part, document, f"{path}/{name}", seen)


def routes():
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(model=str(TINY), database=f"sqlite:///{folder}/classifiers.db")
        document = create_app(settings).openapi()

    def json_fields(body):
        schema = body.get("content", {}).get("application/json", {}).get("schema", {})
        return dict(fields(schema, document))

    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            sent = {p["name"]: p["required"] for p in operation.get("parameters", [])}
            sent |= json_fields(operation.get("requestBody", {}))
            yield route, {name: {"place": None, "required": must} for name, must in sent.items()}
            for status, reply in operation["responses"].items():
                if status.startswith("2"):
                    yield f"{route} {status}", {}
                    yield from ((f"{route} {status} {field}", {}) for field in json_fields(reply))


def surface():
    return dict([*python_names(), *commands(typer.main.get_command(app)), *routes()])


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(takes)}" for name, takes in surface().items()]
    print("{", ",\n".join(lines), "}", sep="\n")
