import asyncio
import os
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from samovar_client import AccessError, AsyncSamovarClient, InputError, SamovarClient, SamovarError
from samovar_client.address import proxy_for

REMOTE = "http://samovar.invalid:8000"  # only ever named to the test's own proxy


@pytest.fixture(autouse=True)
def no_proxies_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def proxy():
    """Notes what it is asked for, and wants a password."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_error(407)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["sync", "async"])
def info(request):
    async def awaited(url):
        async with AsyncSamovarClient(url, retries=0) as client:
            return await client.info()

    def blocking(url):
        with SamovarClient(url, retries=0) as client:
            return client.info()

    return blocking if request.param == "sync" else lambda url: asyncio.run(awaited(url))


def test_this_machine_is_reached_directly(info, proxy, server_url, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", "socks5"))
    assert info(server_url).limits.max_images > 0
    assert proxy.asked == []


def test_which_hosts_go_through_the_proxy(monkeypatch):
    monkeypatch.setenv("all_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", ".lab.invalid,fd00::7,one.invalid:8000")
    ours = ["localhost", "LOCALHOST.", "a.localhost", "127.0.0.2", "0.0.0.0", "[::1]"]
    exempt = ["[::ffff:127.0.0.1]", "a.lab.invalid", "[fd00::7]", "one.invalid:8000"]
    others = ["localhost.invalid", "notlocalhost", "192.0.2.1", "one.invalid:9000"]
    hosts = [*ours, *exempt, *others]
    assert [host for host in hosts if proxy_for(httpx.URL(f"http://{host}"))] == others


def test_errors_name_the_proxy_without_its_password(info, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:secret@"))
    with pytest.raises(AccessError, match=f"through the proxy {proxy.url} answered 407"):
        info(REMOTE)
    assert proxy.asked == [f"{REMOTE}/info"]

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("HTTP_PROXY", url)
        with pytest.raises(SamovarError, match=f"through the proxy {url} .* to NO_PROXY"):
            info(REMOTE)


@pytest.mark.parametrize(
    ("scheme", "message"), [("socks5", "pip install socksio"), ("socks", "not an http, https or")]
)
def test_a_proxy_that_cannot_be_used_is_explained(info, proxy, monkeypatch, scheme, message):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http://", f"{scheme}://me:secret@"))
    with pytest.raises(InputError, match=f"ALL_PROXY .*{message}") as caught:
        info(REMOTE)
    assert "secret" not in str(caught.value)
