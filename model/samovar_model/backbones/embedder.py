"""Turn image files into embeddings, on all cores, and each image only once."""

import hashlib
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from samovar_model.backbones import runtime
from samovar_model.backbones.base import Backbone
from samovar_model.backbones.batcher import MAX_BATCH, Batcher
from samovar_model.errors import InferenceError, InputError, check_cancelled
from samovar_model.heads.base import Floats
from samovar_model.images import MAX_PIXELS
from samovar_model.inputs import Box, Embedding, Example, Query, digest_of

Outcome = Embedding | InputError
T = TypeVar("T")

_ENTRY_OVERHEAD = 512  # bytes that Python and the cache spend on an entry beside its values
_CACHED_TEXTS = 10_000  # 3 kB each
_IDLE_SECONDS = 1.0  # without two images at once, before a lone one may take every core
_MOST_THREADS_AN_IMAGE = 8


@dataclass
class Stats:
    cache_hits: int = 0
    cache_misses: int = 0
    waiting: int = 0  # images that have not been handed to a worker yet
    decode_seconds: float = 0
    backbone_seconds: float = 0
    failures: int = 0  # of the backbone, in a row


class Embedder:
    """Each worker takes one image from bytes to features, so decoding overlaps inference.

    On a CPU an image runs alone. That keeps every core busy with no synchronisation, and its
    int8 scales, which are taken from the whole input, cannot depend on a neighbour. When nothing
    else is going on, a lone image is spread over the cores, which is quicker but costs more work.

    For a GPU, `threads` images are decoded at a time. Further workers only wait with theirs, so
    that one batch fills while another runs.
    """

    def __init__(
        self,
        backbone: Backbone,
        *,
        threads: int | None = None,
        cache_mb: int | None = None,
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        self.backbone = backbone
        self.threads = threads or runtime.usable_cores()
        self._max_pixels = max_pixels
        self._batcher = (
            Batcher(partial(self._watch, backbone.embed)) if backbone.wants_batches else None
        )
        self._workers = self.threads + (2 * MAX_BATCH if self._batcher else 0)
        self._cores = threading.Semaphore(self.threads)
        self._pool = self._new_pool()
        room = 2**20 * (backbone.cache_mb if cache_mb is None else cache_mb)
        self._lock = threading.Lock()  # guards the five below
        self._cache: LRUCache[bytes, Embedding] = LRUCache(room, getsizeof=_size)
        self._texts: LRUCache[bytes, Floats] = LRUCache(_CACHED_TEXTS)
        self._in_flight: dict[bytes, Future[Outcome]] = {}
        self._stats = Stats()
        self._last_busy = -math.inf

    def embed(
        self, images: Sequence[Query | Example], cancelled: threading.Event | None = None
    ) -> list[Outcome]:
        """One outcome for each image, in order: its embedding, or why it has none."""
        waiting = len(images)
        self._count(waiting=waiting)

        def submit(image: Query | Example) -> Future[Outcome]:
            nonlocal waiting
            future = self._submit(image.image, image.box)
            waiting -= 1
            return future

        try:
            return self._take_turns(map(submit, images), cancelled)
        finally:
            self._count(waiting=-waiting)

    def embed_texts(self, texts: Sequence[str], cancelled: threading.Event | None = None) -> Floats:
        """Names or descriptions as unit vectors (N, T); see `Backbone.embed_text`.

        Each runs alone, so it cannot depend on the others, and a repeated one does not run again.
        """
        digests = {text: hashlib.sha256(ascii(text).encode()).digest() for text in texts}
        with self._lock:
            vectors = {t: self._texts[d] for t, d in digests.items() if d in self._texts}
        new = [text for text in digests if text not in vectors]
        steps = (partial(self._read, digests[text], text) for text in new)
        vectors.update(zip(new, self.run(steps, cancelled), strict=True))
        return np.stack([vectors[text] for text in texts])

    def run(
        self, work: Iterable[Callable[[], T]], cancelled: threading.Event | None = None
    ) -> list[T]:
        """Do any other work of the backbone's on the same workers, and give its results."""

        def on_a_core(step: Callable[[], T]) -> T:
            with self._cores:
                return self._watch(step)

        return self._take_turns((self._pool.submit(on_a_core, step) for step in work), cancelled)

    def features(
        self,
        embeddings: Sequence[Embedding],
        task: Floats | None = None,
        cancelled: threading.Event | None = None,
    ) -> Floats:
        """Embeddings as whole images' features (B, D); see `Backbone.finish`."""
        values = [embedding.values for embedding in embeddings]
        return self.backbone.finish(values, task, partial(self.run, cancelled=cancelled))

    def stats(self) -> Stats:
        with self._lock:
            return replace(self._stats)

    def close(self) -> None:
        """Let the workers go. A classifier that is used afterwards starts new ones."""
        pool, self._pool = self._pool, self._new_pool()
        pool.shutdown()

    def _new_pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self._workers, thread_name_prefix="embed")

    def _take_turns(
        self, submissions: Iterable[Future[T]], cancelled: threading.Event | None
    ) -> list[T]:
        """Queue just enough to keep the workers busy.

        So callers take turns, and one that has gone leaves little behind.
        """
        futures: list[Future[T]] = []
        unfinished: set[Future[T]] = set()
        for future in submissions:
            futures.append(future)
            unfinished.add(future)
            if len(unfinished) > self._workers:
                unfinished = wait(unfinished, return_when=FIRST_COMPLETED).not_done
            check_cancelled(cancelled)
        return [future.result() for future in futures]

    def _submit(self, data: bytes | Embedding, box: Box | None) -> Future[Outcome]:
        if isinstance(data, Embedding):
            self._count(waiting=-1)
            if data.made_by in (None, self.backbone.fingerprint):
                return _done(data)
            message = "This embedding was made by another model, or in another precision."
            return _done(InputError(message, code="other_model"))
        digest = digest_of(data, box)
        with self._lock:
            self._stats.waiting -= 1  # in one step with taking flight, or `_is_idle` could miss it
            if cached := self._cache.get(digest):
                self._stats.cache_hits += 1
                return _done(cached)
            if digest in self._in_flight:
                self._stats.cache_hits += 1
            else:
                self._stats.cache_misses += 1
                self._in_flight[digest] = self._pool.submit(self._work, digest, data, box)
            return self._in_flight[digest]

    def _work(self, digest: bytes, data: bytes, box: Box | None) -> Outcome:
        try:
            with self._cores:
                started = time.perf_counter()
                pixels = self.backbone.prepare(data, box, self._max_pixels)
                decode_seconds = time.perf_counter() - started
            values = self._forward(pixels).copy()  # a view would pin the runtime's buffer
            embedding = Embedding(digest, values, self.backbone.fingerprint)
            with self._lock:
                self._stats.decode_seconds += decode_seconds
                if _size(embedding) <= self._cache.maxsize:
                    self._cache[digest] = embedding
            return embedding
        except InputError as error:
            return error.at(None)
        finally:
            with self._lock:
                del self._in_flight[digest]

    def _forward(self, pixels: NDArray[Any]) -> NDArray[Any]:
        if self._batcher:
            return self._batcher(pixels)
        backbone = self._spread if self._is_idle() else self.backbone
        values: NDArray[Any] = self._watch(backbone.embed, pixels[None])[0]
        return values

    @cached_property
    def _spread(self) -> Backbone:
        """Opened late, since it holds the weights a second time and bulk work never needs it."""
        return self.backbone.on_threads(min(self.threads, _MOST_THREADS_AN_IMAGE))

    def _is_idle(self) -> bool:
        """Whether the image in hand is the only one, and none has lately had company."""
        with self._lock:
            now = time.monotonic()
            if len(self._in_flight) > 1 or self._stats.waiting:
                self._last_busy = now
            return now - self._last_busy > _IDLE_SECONDS

    def _read(self, digest: bytes, text: str) -> Floats:
        with self._lock:
            vector = self._texts.get(digest)  # another caller may have asked just before
        if vector is None:
            vector = self.backbone.embed_text(text)
            with self._lock:
                self._texts[digest] = vector
        return vector

    def _watch(self, step: Callable[..., T], *inputs: NDArray[Any]) -> T:
        """Run a step of the backbone, and count its time or its failure."""
        started = time.perf_counter()
        try:
            result = step(*inputs)
        except InferenceError:
            with self._lock:
                self._stats.failures += 1
            raise
        with self._lock:
            self._stats.failures = 0
            self._stats.backbone_seconds += time.perf_counter() - started
        return result

    def _count(self, *, waiting: int) -> None:
        with self._lock:
            self._stats.waiting += waiting


def _done(outcome: Outcome) -> Future[Outcome]:
    future: Future[Outcome] = Future()
    future.set_result(outcome)
    return future


def _size(embedding: Embedding) -> int:
    return embedding.values.nbytes + _ENTRY_OVERHEAD
