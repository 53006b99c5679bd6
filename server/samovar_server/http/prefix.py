"""Serving behind a proxy that strips a prefix."""

from starlette.types import ASGIApp, Receive, Scope, Send


class RestorePrefix:
    """Middleware that does for any server, Ray's too, what uvicorn's `root_path` does."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app = app
        self._prefix = f"/{prefix.strip('/')}".rstrip("/")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope = {
                **scope,
                "root_path": self._prefix + scope.get("root_path", ""),
                "path": self._prefix + scope["path"],
            }
        await self._app(scope, receive, send)
