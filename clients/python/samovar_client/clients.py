"""The sync and async clients: two ways to run the same plans."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

import httpx

from samovar_client.connection import Connection
from samovar_client.exchange import Outcome, Plan, Step
from samovar_client.plans import Saved, Service

P = ParamSpec("P")
T = TypeVar("T")
Plans = TypeVar("Plans")

DEFAULT_URL = "http://127.0.0.1:8000"
_TIMEOUT = httpx.Timeout(600, connect=5)  # thousands of new support images take minutes on a CPU


@dataclass
class _Done(Generic[T]):
    value: T


def _advance(plan: Plan[T], outcome: Outcome) -> Step | _Done[T]:
    try:
        return plan.send(outcome)
    except StopIteration as stop:
        return _Done(stop.value)


@dataclass(eq=False, repr=False)
class _Blocking(Generic[Plans]):
    _plans: Plans
    _http: httpx.Client

    def _perform(self, step: Step) -> Outcome:
        if not isinstance(step, httpx.Request):
            time.sleep(step)
            return None
        try:
            return self._http.send(step)
        except httpx.RequestError as error:
            return error


@dataclass(eq=False, repr=False)
class _Awaiting(Generic[Plans]):
    _plans: Plans
    _http: httpx.AsyncClient

    async def _perform(self, step: Step) -> Outcome:
        if not isinstance(step, httpx.Request):
            await asyncio.sleep(step)
            return None
        try:
            return await self._http.send(step)
        except httpx.RequestError as error:
            return error


def _blocking(
    make_plan: Callable[Concatenate[Plans, P], Plan[T]],
) -> Callable[Concatenate[_Blocking[Plans], P], T]:
    @wraps(make_plan)
    def method(self: _Blocking[Plans], /, *args: P.args, **kwargs: P.kwargs) -> T:
        plan, outcome = make_plan(self._plans, *args, **kwargs), None
        while not isinstance(step := _advance(plan, outcome), _Done):
            outcome = self._perform(step)
        return step.value

    return method


def _awaiting(
    make_plan: Callable[Concatenate[Plans, P], Plan[T]],
) -> Callable[Concatenate[_Awaiting[Plans], P], Coroutine[Any, Any, T]]:
    @wraps(make_plan)
    async def method(self: _Awaiting[Plans], /, *args: P.args, **kwargs: P.kwargs) -> T:
        plan, outcome = make_plan(self._plans, *args, **kwargs), None
        # In a thread, since a plan reads and shrinks files between its steps.
        while not isinstance(step := await asyncio.to_thread(_advance, plan, outcome), _Done):
            outcome = await self._perform(step)
        return step.value

    return method


class Classifier(_Blocking[Saved]):
    """A classifier that is saved in the service. Get one from `SamovarClient.classifier`."""

    add = _blocking(Saved.add)
    replace = _blocking(Saved.replace)
    classify = _blocking(Saved.classify)
    suggest = _blocking(Saved.suggest)
    examples = _blocking(Saved.examples)
    thumbnail = _blocking(Saved.thumbnail)
    relabel = _blocking(Saved.relabel)
    remove = _blocking(Saved.remove)
    delete = _blocking(Saved.delete)
    export_zip = _blocking(Saved.export_zip)
    import_zip = _blocking(Saved.import_zip)


class AsyncClassifier(_Awaiting[Saved]):
    """`Classifier`, to be awaited."""

    add = _awaiting(Saved.add)
    replace = _awaiting(Saved.replace)
    classify = _awaiting(Saved.classify)
    suggest = _awaiting(Saved.suggest)
    examples = _awaiting(Saved.examples)
    thumbnail = _awaiting(Saved.thumbnail)
    relabel = _awaiting(Saved.relabel)
    remove = _awaiting(Saved.remove)
    delete = _awaiting(Saved.delete)
    export_zip = _awaiting(Saved.export_zip)
    import_zip = _awaiting(Saved.import_zip)


class SamovarClient(_Blocking[Service]):
    """A connection to a Samovar service, which threads may share.

    `api_key` defaults to $SAMOVAR_API_KEY. An overloaded service or a lost connection is tried
    `retries` more times. With `shrink`, and Pillow installed, large photos are sent smaller.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float | httpx.Timeout = _TIMEOUT,
        retries: int = 5,
        shrink: bool = True,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self._plans = Service(Connection(url, api_key, retries, shrink))
        self._http = httpx.Client(timeout=timeout, transport=transport)

    classify = _blocking(Service.classify)
    classifiers = _blocking(Service.classifiers)
    info = _blocking(Service.info)

    def classifier(self, name: str) -> Classifier:
        """A handle on the saved classifier of this name, which need not exist yet."""
        return Classifier(Saved(self._plans.connection, name), self._http)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncSamovarClient(_Awaiting[Service]):
    """`SamovarClient` for asyncio."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float | httpx.Timeout = _TIMEOUT,
        retries: int = 5,
        shrink: bool = True,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self._plans = Service(Connection(url, api_key, retries, shrink))
        self._http = httpx.AsyncClient(timeout=timeout, transport=transport)

    classify = _awaiting(Service.classify)
    classifiers = _awaiting(Service.classifiers)
    info = _awaiting(Service.info)

    def classifier(self, name: str) -> AsyncClassifier:
        """A handle on the saved classifier of this name, which need not exist yet."""
        return AsyncClassifier(Saved(self._plans.connection, name), self._http)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
