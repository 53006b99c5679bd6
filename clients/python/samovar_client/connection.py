"""One request and its reply: retries, and the translation of every failure into our errors."""

import os
import random
import time
from typing import Any, TypeVar

import httpx
from pydantic import ValidationError

from samovar_client import errors
from samovar_client.results import Page, Problem, Reply

R = TypeVar("R", bound=Reply)
P = TypeVar("P", bound=Page)

# Not a read timeout: the service is then at work on the request, and a copy would only add to it.
_PASSING_FAULTS = (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ConnectTimeout)
_LONGEST_WAIT = 30.0
_UNCONFIRMED = (
    "the reply to this write was lost, and the classifier has changed since, perhaps by this very "
    "write; its revisions say what changed"
)


class Connection:
    def __init__(self, url: str, retries: int, http: httpx.Client, api_key: str | None) -> None:
        key = (os.environ.get("SAMOVAR_API_KEY", "") if api_key is None else api_key).strip()
        if key:
            http.headers.update({b"Authorization": f"Bearer {key}".encode()})
        self._url, self._retries, self._http = url.rstrip("/"), retries, http
        self.proxy: httpx.Proxy | None = None  # to be named in errors

    def send(
        self, method: str, path: str, *, if_revision: int | None = None, **content: Any
    ) -> httpx.Response:
        """Send until there is an answer. Every route is safe to repeat."""
        request = self._http.build_request(method, self._url + path, **content)
        if if_revision is not None:
            guard = {"If-Match": f'"{if_revision}"'} if if_revision else {"If-None-Match": "*"}
            request.headers.update(guard)
        attempt, perhaps_done = 0, False  # by an earlier attempt, whose reply was lost
        while True:
            try:
                response = self._http.send(request)
            except httpx.RequestError as error:
                if attempt >= self._retries or not isinstance(error, _PASSING_FAULTS):
                    raise self._no_reply(request.url, error) from error
                perhaps_done |= not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                _wait(attempt)
            else:
                # The spent stream forms a cycle that would hold the upload until Python collects.
                response.stream = httpx.ByteStream(b"")
                status = response.status_code
                if response.is_success or (perhaps_done and (method, status) == ("DELETE", 404)):
                    return response
                if perhaps_done and status == 412:
                    raise errors.UnavailableError(_UNCONFIRMED, "write_unconfirmed", status=status)
                refusal = self._refusal(response)
                if attempt >= self._retries or not _may_pass(response):
                    raise refusal
                perhaps_done |= refusal.code not in ("overloaded", "upload_stalled")
                _wait(attempt, response.headers.get("Retry-After", ""))
            attempt += 1

    def ask(self, reply: type[R], method: str, path: str, **content: Any) -> R:
        response = self.send(method, path, **content)
        try:
            return reply.model_validate_json(response.content)
        except ValidationError as error:
            raise self.unexpected(response) from error

    def pages(self, page: type[P], path: str, params: dict[str, Any]) -> list[P]:
        pages = [self.ask(page, "GET", path, params=params)]
        if pages[0].revision:  # so that an edit cannot come between two pages
            params = {**params, "revision": pages[0].revision}
        while (after := pages[-1].next) is not None:
            pages.append(self.ask(page, "GET", path, params={**params, "after": after}))
        return pages

    def close(self) -> None:
        self._http.close()

    def unexpected(
        self, response: httpx.Response, kind: type[errors.SamovarError] = errors.SamovarError
    ) -> errors.SamovarError:
        answer = f"{response.status_code} {response.reason_phrase}"
        message = (
            f"{self._shown(response.url)} answered {answer}, which is not a reply of Samovar's"
        )
        return kind(message, "unexpected_reply", status=response.status_code)

    def _refusal(self, response: httpx.Response) -> errors.SamovarError:
        status, problem = response.status_code, _problem(response)
        kind = _kind_of(response, problem)
        if not problem:
            return self.unexpected(response, kind)
        message = problem.detail.removeprefix(f"{problem.pointer}: ")
        if status == 401:
            message = "the service needs its key: set SAMOVAR_API_KEY to it"
        return kind(message, problem.code, problem.pointer, limit=problem.limit, status=status)

    def _no_reply(self, url: httpx.URL, error: httpx.RequestError) -> errors.SamovarError:
        if isinstance(error, httpx.TimeoutException):
            return errors.UnavailableError(f"{self._shown(url)} did not answer in time", "timeout")
        hint = "is `samovar serve` running there?"
        if self.proxy:
            hint = f"to go without the proxy, add {url.host} to NO_PROXY"
        message = f"no reply from {self._shown(url)} ({str(error) or type(error).__name__}); {hint}"
        return errors.UnavailableError(message, "unreachable")

    def _shown(self, url: httpx.URL) -> str:
        through = f" through the proxy {self.proxy.url}" if self.proxy else ""
        return f"{url.copy_with(userinfo=b'')}{through}"


def _kind_of(response: httpx.Response, problem: Problem | None) -> type[errors.SamovarError]:
    status = response.status_code
    if _may_pass(response):
        return errors.UnavailableError
    if status in (401, 403, 407):
        return errors.AccessError
    if status == 413 or (problem and problem.limit is not None):
        return errors.LimitError
    if not problem or not response.is_client_error:
        return errors.SamovarError
    if status == 412:
        return errors.ConflictError
    if status == 404:
        return errors.NotFoundError
    return errors.ImageError if str(problem.pointer).endswith("/image") else errors.InputError


def _may_pass(response: httpx.Response) -> bool:
    # A 5xx that is no problem document comes from a proxy that has lost a replica.
    from_proxy = response.is_server_error and not _problem(response)
    return from_proxy or response.status_code in (408, 429, 503)


def _wait(attempt: int, asked: str = "") -> None:
    """What the service asked for, plus a doubling wait that jitter spreads among clients."""
    backoff = 0.25 * 2.0 ** min(attempt, 10) * random.uniform(0.5, 1)
    time.sleep(min((float(asked) if asked.isdecimal() else 0) + backoff, _LONGEST_WAIT))


def _problem(response: httpx.Response) -> Problem | None:
    try:
        return Problem.model_validate_json(response.content)
    except ValidationError:
        return None
