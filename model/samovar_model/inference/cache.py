"""The one cache of fits: sized in bytes, and a fit that several callers miss is made once."""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

from cachetools import LRUCache

from samovar_model.errors import CancelledError, check_cancelled

T = TypeVar("T")

# Most episodes never come again, so only the latest are kept, however much room there is.
_MOST_PASSING = 16


class FitCache(Generic[T]):
    def __init__(self, room: int, size: Callable[[T], int]) -> None:
        self._lock = threading.Lock()  # guards the three below
        self._fits = LRUCache[Hashable, T](room, size)
        self._passing: deque[Hashable] = deque()
        self._in_flight: dict[Hashable, Future[T]] = {}

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            return self._fits.get(key)

    def get_or_make(
        self,
        key: Hashable,
        make: Callable[[], T],
        cancelled: threading.Event | None,
        *,
        passing: bool = False,
    ) -> T:
        while True:
            with self._lock:
                if (fit := self._fits.get(key)) is not None:
                    return fit
                mine: Future[T] = Future()
                shared = self._in_flight.setdefault(key, mine)
            if shared is mine:
                return self._make(key, make, mine, passing)
            while not wait([shared], timeout=0.1).done:
                check_cancelled(cancelled)
            try:
                return shared.result()
            except CancelledError:
                continue  # its maker's caller has gone, and ours has not

    def clear(self) -> None:
        with self._lock:
            self._fits.clear()

    def _make(self, key: Hashable, make: Callable[[], T], future: Future[T], passing: bool) -> T:
        try:
            fit = make()
        except BaseException as error:
            with self._lock:
                del self._in_flight[key]
            future.set_exception(error)
            raise
        with self._lock:
            del self._in_flight[key]
            if passing:
                self._passing.append(key)
                if len(self._passing) > _MOST_PASSING:
                    self._fits.pop(self._passing.popleft(), None)
            if self._fits.getsizeof(fit) <= self._fits.maxsize:
                self._fits[key] = fit
        future.set_result(fit)
        return fit
