"""Fixtures that run the real service under uvicorn, and help to run other servers, on loopback."""

import itertools
import os
import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest


@pytest.fixture(scope="session")
def serve_app():
    """`with serve_app(app) as url`, for a test that needs to reach into the app."""
    import uvicorn

    @contextmanager
    def serve_app(app):
        listener = socket.create_server(("127.0.0.1", 0))  # queues callers until uvicorn is up
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # By default it would close an idle connection after 5 s, just as httpx may be reusing it.
        config = uvicorn.Config(
            app, log_config=None, access_log=False, ws="none", timeout_keep_alive=600
        )
        server = uvicorn.Server(config)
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


@pytest.fixture(scope="session")
def free_port():
    """For a program that cannot choose its own.

    It lies below the ports that systems hand out, so nothing takes it while the program starts.
    """

    def is_free(port):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return True

    ports = filter(is_free, itertools.count(20_000 + os.getpid() % 397 * 30))  # a range a process
    return lambda: next(ports)


@pytest.fixture(scope="session")
def wait_until():
    def wait_until(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.02)

    return wait_until
