"""The HTTP service: `create_app(Settings(...))` gives an ASGI app."""

from typing import TYPE_CHECKING

from samovar_server.settings import Settings

if TYPE_CHECKING:
    from fastapi import FastAPI

__all__ = ["Settings", "create_app"]


def create_app(settings: Settings) -> "FastAPI":
    """Load the model and build the app around it; raises `ModelError` if the model is unusable."""
    from samovar_server.app import build  # here, since `samovar --help` imports the settings

    return build(settings)
