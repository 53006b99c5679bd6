"""A service's address and limits, and how to send it images within them."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import httpx

from samovar_client import inputs
from samovar_client.errors import InputError, LimitError
from samovar_client.exchange import Plan, exchange, parse
from samovar_client.inputs import Images, Reader, Upload
from samovar_client.results import Info, Page

P = TypeVar("P", bound=Page)

OnError: TypeAlias = Callable[[InputError], object] | None

# The usual size of a request's queries, so that it is answered in seconds and in little memory.
_BATCH_COUNT, _BATCH_BYTES = 256, 2**25
ENVELOPE_BYTES = 512  # what a body holds besides its images


class Connection:
    def __init__(self, url: str, api_key: str | None, retries: int, shrink: bool) -> None:
        self._url = _checked(url)
        key = (os.environ.get("SAMOVAR_API_KEY", "") if api_key is None else api_key).strip()
        self._headers = {b"Authorization": f"Bearer {key}".encode()} if key else {}
        self._retries = retries
        self._shrink = shrink
        self._info: Info | None = None

    def send(self, method: str, path: str, **content: Any) -> Plan[httpx.Response]:
        request = httpx.Request(method, self._url + path, **content)
        request.headers.update(self._headers)
        return (yield from exchange(request, self._retries))

    def info(self, *, fresh: bool = False) -> Plan[Info]:
        if fresh or self._info is None:
            self._info = parse(Info, (yield from self.send("GET", "/info")))
        return self._info

    def reader(self, *, min_side: int = 0) -> Plan[Reader]:
        info = yield from self.info()
        side = info.model.image_size if self._shrink else None
        return Reader(side, min_side, info.limits.max_pixels)

    def pages(self, page: type[P], path: str) -> Plan[list[P]]:
        pages = [parse(page, (yield from self.send("GET", path)))]
        while (after := pages[-1].next) is not None:
            pages.append(parse(page, (yield from self.send("GET", path, params={"after": after}))))
        return pages

    def upload(
        self,
        method: str,
        path: str,
        images: dict[str, list[Upload]],
        fields: Any = None,
        on_error: OnError = None,
    ) -> Plan[httpx.Response]:
        """Send lists of images. A query that `on_error` takes is removed from its list."""
        while True:
            try:
                for part, uploads in images.items():
                    _check_lengths(part, uploads, (yield from self.info()).limits.max_string_bytes)
                body = json.dumps({**images, **(fields or {})}, default=_to_json).encode()
                headers = {"Content-Type": "application/json"}
                return (yield from self.send(method, path, content=body, headers=headers))
            except InputError as error:
                found = re.fullmatch(r"/(support|queries)/(\d+)(.*)", error.pointer or "")
                if not found:
                    raise
                culprit = images[found[1]][int(found[2])]
                error.pointer, error.file = culprit.pointer + found[3], culprit.file
                if not on_error or culprit.part != "queries":
                    raise
                del images["queries"][int(found[2])]
                on_error(error)

    def batches(
        self, queries: Images, on_error: OnError, support: Sequence[Upload] = (), scale: int = 1
    ) -> Plan[Iterator[list[Upload]]]:
        """Read queries lazily, in lists that each fit in one request beside `support`."""
        reader, limits = (yield from self.reader()), (yield from self.info()).limits
        room = limits.max_body_bytes - ENVELOPE_BYTES - sum(example.size for example in support)
        if room <= 0:
            raise _too_large("the support set", limits.max_body_bytes)

        def read() -> Iterator[Upload]:
            for index, image in enumerate(inputs.each_image(queries)):
                try:
                    query = reader.read(image, "queries", index)
                    if query.size > room:
                        error = _too_large("the image", limits.max_body_bytes)
                        raise replace(error, pointer=f"{query.pointer}/image", file=query.file)
                except InputError as error:
                    if not on_error:
                        raise
                    on_error(error)
                else:
                    yield query

        n_classes = len({example.label for example in support}) or limits.max_classes
        count = min(limits.max_images - len(support), limits.max_probabilities // n_classes)
        return inputs.batches(
            read(), min(count, scale * _BATCH_COUNT), min(room, scale * _BATCH_BYTES)
        )


def _checked(url: str) -> str:
    try:
        parts = httpx.URL(url)
        if parts.scheme in ("http", "https") and parts.host:
            return url.rstrip("/")
    except httpx.InvalidURL:
        pass
    raise InputError(f"{url!r} is not a URL such as http://127.0.0.1:8000", "invalid_url")


def _check_lengths(part: str, uploads: list[Upload], limit: int) -> None:
    """The service refuses a long string before parsing, so it cannot say which image it was."""
    for index, upload in enumerate(uploads):
        if len(upload.base64) > limit:
            message = f"as base64, the image is over {limit:,} bytes (max_string_bytes)"
            raise LimitError(message, "string_too_long", f"/{part}/{index}/image", limit=limit)


def _to_json(value: Any) -> Any:
    return value.to_json() if isinstance(value, Upload) else value.item()  # a NumPy number


def _too_large(what: str, limit: int) -> LimitError:
    message = f"{what} makes the request larger than {limit:,} bytes (max_body_bytes)"
    return LimitError(message, "body_too_large", limit=limit)
