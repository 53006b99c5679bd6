"""`samovar serve`, whose options are the fields of the service's `Settings`."""

from dataclasses import Field, fields
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer

from samovar_server.settings import Settings, variable


def serve(**options: Any) -> None:
    """Start the HTTP service, with a playground at / and the API's reference at /docs."""
    from samovar_server import run

    run(Settings(**options))


def _option(setting: Field[Any]) -> Parameter:
    option = typer.Option(
        envvar=variable(setting.name),
        rich_help_panel="Limits" if setting.name.startswith("max_") else None,
        show_default=bool(setting.default),
        **setting.metadata,
    )
    return Parameter(
        setting.name,
        Parameter.KEYWORD_ONLY,
        default=setting.default,
        annotation=Annotated[setting.type, option],
    )


serve.__signature__ = Signature(map(_option, fields(Settings)))  # type: ignore[attr-defined, arg-type]
