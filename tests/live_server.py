"""Fixtures that run the real service under uvicorn, on a free loopback port."""

import socket
import threading
from contextlib import contextmanager

import pytest


@pytest.fixture(scope="session")
def serve_app():
    """`with serve_app(app) as url`, for a test that needs to reach into the app."""
    import uvicorn

    @contextmanager
    def serve_app(app):
        listener = socket.create_server(("127.0.0.1", 0))  # queues callers until uvicorn is up
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            while thread.is_alive() and not server.started:
                thread.join(0.01)
            server.should_exit = True
            thread.join()

    return serve_app


@pytest.fixture(scope="session")
def make_app(tiny_model, tmp_path_factory):
    """`make_app(**settings)`, with the tiny model and a new database unless told otherwise."""
    from samovar_server import Settings, create_app

    def make_app(**settings):
        database = f"sqlite:///{tmp_path_factory.mktemp('data') / 'classifiers.db'}"
        return create_app(Settings(**{"model": str(tiny_model), "database": database, **settings}))

    return make_app


@pytest.fixture(scope="session")
def serve(serve_app, make_app):
    """`with serve(**settings) as url`"""
    return lambda **settings: serve_app(make_app(**settings))


@pytest.fixture(scope="session")
def server_url(serve):
    with serve() as url:
        yield url
