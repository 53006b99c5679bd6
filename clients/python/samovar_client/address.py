"""The service's URL, and the proxy that the environment names for it."""

from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address
from urllib.request import getproxies, proxy_bypass

import httpx

from samovar_client.errors import InputError


def checked(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        parts = httpx.URL(url)
        if parts.scheme in ("http", "https") and parts.host:
            return parts
    raise InputError(f"{url!r} is not a URL such as http://127.0.0.1:8000", "invalid_url")


def proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    """Never one for this machine: the proxy would see the key, and look on its own."""
    proxies = getproxies()
    scheme = url.scheme if url.scheme in proxies else "all"
    address = proxies.get(scheme)
    if not address or _is_this_machine(url.host) or _is_exempt(url):
        return None
    variable, remedy = f"{scheme.upper()}_PROXY", f"or add {url.host} to NO_PROXY"
    try:
        proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
    except (ValueError, httpx.InvalidURL):
        message = f"{variable} is not an http, https or socks5 URL; correct it, {remedy}"
        raise InputError(message, "unusable_proxy") from None  # the cause may quote a password
    if proxy.url.scheme.startswith("socks") and not find_spec("socksio"):
        message = f"{variable} names the SOCKS proxy {proxy.url}; pip install socksio, {remedy}"
        raise InputError(message, "unusable_proxy")
    return proxy


def _is_exempt(url: httpx.URL) -> bool:
    return bool(proxy_bypass(url.host) or proxy_bypass(url.netloc.decode()))


def _is_this_machine(host: str) -> bool:
    try:
        address = ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
