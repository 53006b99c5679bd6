import asyncio
import inspect
import weakref

import httpx
import pytest

from samovar_client import AsyncClassifier, AsyncSamovarClient, SamovarClient


class Awaited:
    """Lets a test call the async client as it does the sync one."""

    def __init__(self, target, runner):
        self.target, self.runner = target, runner

    def __getattr__(self, name):
        def call(*args, **kwargs):
            result = getattr(self.target, name)(*args, **kwargs)
            if isinstance(result, AsyncClassifier):
                return Awaited(result, self.runner)
            return self.runner.run(result) if inspect.iscoroutine(result) else result

        return call


class Wire(httpx.HTTPTransport):
    """The real transport, which also notes the size of each body and the last request."""

    def __init__(self):
        super().__init__()
        self.bodies = []

    def handle_request(self, request):
        self.last = weakref.ref(request)
        if request.content:
            self.bodies.append(len(request.content))
        return super().handle_request(request)


@pytest.fixture(autouse=True)
def no_key_from_outside(monkeypatch):
    monkeypatch.delenv("SAMOVAR_API_KEY", raising=False)


@pytest.fixture
def wire():
    return Wire()


@pytest.fixture
def client(server_url, wire):
    with SamovarClient(server_url, transport=wire) as client:
        yield client


@pytest.fixture(params=["sync", "async"])
def either_client(request, server_url):
    if request.param == "sync":
        yield request.getfixturevalue("client")
    else:
        with asyncio.Runner() as runner:
            client = Awaited(AsyncSamovarClient(server_url), runner)
            yield client
            client.aclose()


@pytest.fixture
def support(picture):
    return {colour: [picture(colour, seed) for seed in (1, 2)] for colour in ("blue", "red")}


@pytest.fixture
def write(tmp_path):
    def write(name, data):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    return write
