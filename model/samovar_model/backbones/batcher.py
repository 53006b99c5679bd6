"""Merge calls from many threads into batches, for a GPU."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_BATCH = 32


class Batcher:
    """Whoever gets the device runs what has queued up, so a lone call never waits."""

    def __init__(self, run: Callable[[NDArray[Any]], NDArray[Any]]) -> None:
        self._run = run
        self._queue: deque[tuple[NDArray[Any], Future[NDArray[Any]]]] = deque()
        self._device = threading.Lock()

    def __call__(self, item: NDArray[Any]) -> NDArray[Any]:
        mine: Future[NDArray[Any]] = Future()
        self._queue.append((item, mine))
        with self._device:
            while not mine.done():
                self._run_next_batch()
        return mine.result()

    def _run_next_batch(self) -> None:
        size = min(len(self._queue), MAX_BATCH)
        items, futures = zip(*(self._queue.popleft() for _ in range(size)), strict=True)
        try:
            for future, result in zip(futures, self._run(np.stack(items)), strict=True):
                future.set_result(result)
        except Exception as error:  # raised again in each caller's thread
            for future in futures:
                future.set_exception(error)
