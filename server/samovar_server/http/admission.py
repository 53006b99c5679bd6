"""Bounds on what is in progress, so that memory stays level however many requests arrive."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager

from anyio import to_thread

from samovar_server.errors import OverloadedError


class Admission:
    """Counts requests, and rations the two things that take their memory: bytes and images."""

    def __init__(self, max_requests: int) -> None:
        self._max_requests = max_requests
        self.requests = 0
        self.bodies = Budget()
        self.work = Budget()

    @contextmanager
    def enter(self) -> Iterator[None]:
        if self.requests >= self._max_requests:
            raise OverloadedError(
                f"{self.requests} requests are in progress (max_requests); try again shortly",
                limit=self._max_requests,
            )
        # A thread for each request, and some over: they mostly wait on the predictor's workers.
        threads = to_thread.current_default_thread_limiter()
        threads.total_tokens = max(threads.total_tokens, self._max_requests + 16)
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1


class Budget:
    """Room for one request of the largest allowed size, and beside it a lane for small ones."""

    def __init__(self) -> None:
        self._large = _Lane(1000)
        self._small = _Lane(250)

    def hold(self, share: float) -> AbstractAsyncContextManager[None]:
        """Wait for room for a request that is this share of the largest."""
        thousandths = min(round(1000 * share), 1000)
        return (self._small if thousandths <= 40 else self._large).hold(thousandths)


class _Lane:
    """A weighted semaphore that serves in order of arrival."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._turn = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def hold(self, size: int) -> AsyncIterator[None]:
        async with self._turn:
            while size > self._room:
                self._freed.clear()
                await self._freed.wait()
            self._room -= size
        try:
            yield
        finally:
            self._room += size
            self._freed.set()
