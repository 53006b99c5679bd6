"""One request and its reply, with retries, and without any I/O.

A *plan* is a generator that yields requests to send and seconds to wait, and gets the responses
back. All of the client is written as plans, once; `clients.py` runs them blocking or awaiting.
"""

import random
from collections.abc import Generator
from itertools import count
from typing import TypeAlias, TypeVar

import httpx
from pydantic import ValidationError

from samovar_client import errors
from samovar_client.results import Problem, Reply

T = TypeVar("T")
R = TypeVar("R", bound=Reply)

Step: TypeAlias = httpx.Request | float
Outcome: TypeAlias = httpx.Response | httpx.RequestError | None
Plan: TypeAlias = Generator[Step, Outcome, T]

# Not a read timeout: the service is then at work on the request, and a copy would only add to it.
_PASSING_FAULTS = (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ConnectTimeout)
_LONGEST_WAIT = 30.0


def exchange(request: httpx.Request, retries: int) -> Plan[httpx.Response]:
    """Send until there is an answer. Every route is safe to repeat."""
    for attempt in count():
        outcome = yield request
        assert outcome is not None
        if isinstance(outcome, httpx.Response):
            # The spent stream forms a cycle that would hold the upload until Python next collects.
            outcome.stream = httpx.ByteStream(b"")
            if outcome.is_success:
                return outcome
            if attempt and request.method == "DELETE" and outcome.status_code == 404:
                return outcome  # an earlier attempt did it, and its reply was lost
        if attempt >= retries or not _may_pass(outcome):
            break
        yield _pause(attempt, outcome)
    if isinstance(outcome, httpx.Response):
        raise _refusal(outcome)
    raise _no_reply(request.url, outcome) from outcome


def parse(reply: type[R], response: httpx.Response) -> R:
    try:
        return reply.model_validate_json(response.content)
    except ValidationError as error:
        raise _stranger(response, errors.SamovarError) from error


def _may_pass(outcome: httpx.Response | httpx.RequestError) -> bool:
    if isinstance(outcome, httpx.RequestError):
        return isinstance(outcome, _PASSING_FAULTS)
    # A 5xx that is no problem document comes from a proxy that has lost a replica.
    return outcome.status_code in (429, 503) or (outcome.is_server_error and not _problem(outcome))


def _pause(attempt: int, outcome: httpx.Response | httpx.RequestError) -> float:
    """What the service asked for, plus a doubling wait that jitter spreads among clients."""
    asked = outcome.headers.get("retry-after", "") if isinstance(outcome, httpx.Response) else ""
    backoff = 0.25 * 2.0 ** min(attempt, 10) * random.uniform(0.5, 1)
    return min((float(asked) if asked.isdecimal() else 0) + backoff, _LONGEST_WAIT)


def _problem(response: httpx.Response) -> Problem | None:
    try:
        return Problem.model_validate_json(response.content)
    except ValidationError:
        return None


def _refusal(response: httpx.Response) -> errors.SamovarError:
    status, problem = response.status_code, _problem(response)
    kind = errors.SamovarError
    if _may_pass(response):
        kind = errors.UnavailableError
    elif status in (401, 403):
        kind = errors.AccessError
    elif status == 413 or (problem and problem.limit is not None):
        kind = errors.LimitError
    elif problem and status == 404:
        kind = errors.NotFoundError
    elif problem and response.is_client_error:
        kind = errors.ImageError if str(problem.pointer).endswith("/image") else errors.InputError
    if not problem:
        return _stranger(response, kind)
    message = problem.detail.removeprefix(f"{problem.pointer}: ")
    if status == 401:
        message = "the service needs its key: set SAMOVAR_API_KEY to it"
    return kind(message, problem.code, problem.pointer, limit=problem.limit, status=status)


def _stranger(response: httpx.Response, kind: type[errors.SamovarError]) -> errors.SamovarError:
    answer = f"{response.status_code} {response.reason_phrase}"
    message = f"{_shown(response.url)} answered {answer}, which is not a reply of Samovar's"
    return kind(message, "unexpected_reply", status=response.status_code)


def _no_reply(url: httpx.URL, error: httpx.RequestError | None) -> errors.SamovarError:
    if isinstance(error, httpx.TimeoutException):
        return errors.UnavailableError(f"{_shown(url)} did not answer in time", "timeout")
    message = f"no reply from {_shown(url)} ({str(error) or type(error).__name__})"
    return errors.UnavailableError(f"{message}; is `samovar serve` running there?", "unreachable")


def _shown(url: httpx.URL) -> httpx.URL:
    return url.copy_with(userinfo=b"")
