"""The HTTP service: `create_app(Settings(...))` gives an ASGI app, and `run` serves one."""

from typing import TYPE_CHECKING

from samovar_server.settings import Settings

if TYPE_CHECKING:
    from fastapi import FastAPI

__all__ = ["Settings", "create_app", "run"]


def create_app(settings: Settings) -> "FastAPI":
    """Load the model and build the app around it; raises `ModelError` if the model is unusable."""
    from samovar_server.app import build  # here, since `samovar --help` imports the settings

    return build(settings)


def run(settings: Settings) -> None:
    """Give this process over to the service until SIGINT or SIGTERM, as `samovar serve` does."""
    from samovar_server.process import serve

    serve(settings)
