"""Turn image files into embeddings, on all cores, and each image only once."""

import hashlib
import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

from cachetools import LRUCache

from samovar_model import runtime
from samovar_model.backbones import Backbone, preprocess
from samovar_model.batcher import Batcher
from samovar_model.embedding import Embedding
from samovar_model.errors import CancelledError, InputError
from samovar_model.images import MAX_PIXELS

Outcome = Embedding | InputError

_ENTRY_OVERHEAD = 512  # bytes that Python and the cache spend on an entry beside its values


@dataclass
class Stats:
    cache_hits: int = 0
    cache_misses: int = 0
    waiting: int = 0  # images that have not been handed to a worker yet
    decode_seconds: float = 0
    backbone_seconds: float = 0


class Embedder:
    """Each worker takes one image from bytes to features, so decoding overlaps inference.

    On a CPU an image runs alone. That keeps every core busy with no synchronisation, and its
    int8 scales, which are taken from the whole input, cannot depend on a neighbour.
    """

    def __init__(
        self,
        backbone: Backbone,
        *,
        threads: int | None = None,
        cache_mb: int = 64,
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        self.backbone = backbone
        self.threads = threads or runtime.usable_cores()
        self._max_pixels = max_pixels
        self._batcher = Batcher(backbone.embed) if backbone.provider == runtime.CUDA else None
        self._pool = ThreadPoolExecutor(self.threads, thread_name_prefix="embed")
        self._lock = threading.Lock()  # guards the three below
        self._cache: LRUCache[bytes, Embedding] = LRUCache(cache_mb * 2**20, getsizeof=_size)
        self._in_flight: dict[bytes, Future[Outcome]] = {}
        self._stats = Stats()

    def embed(
        self, images: Sequence[bytes], *, cancelled: threading.Event | None = None
    ) -> list[Outcome]:
        """One outcome for each image, in order: its embedding, or why it has none."""
        futures: list[Future[Outcome]] = []
        unfinished: set[Future[Outcome]] = set()
        self._count(waiting=len(images))
        try:
            for data in images:
                # A caller queues just enough to keep the workers busy. So callers take turns,
                # and one that has gone leaves little behind.
                if len(unfinished) > self.threads:
                    unfinished = wait(unfinished, return_when=FIRST_COMPLETED).not_done
                if cancelled and cancelled.is_set():
                    raise CancelledError("The caller stopped waiting.")
                futures.append(self._submit(data))
                unfinished.add(futures[-1])
            return [future.result() for future in futures]
        finally:
            self._count(waiting=len(futures) - len(images))

    def stats(self) -> Stats:
        with self._lock:
            return replace(self._stats)

    def close(self) -> None:
        self._pool.shutdown()

    def _submit(self, data: bytes) -> Future[Outcome]:
        digest = hashlib.sha256(data).digest()
        with self._lock:
            self._stats.waiting -= 1
            if cached := self._cache.get(digest):
                self._stats.cache_hits += 1
                done: Future[Outcome] = Future()
                done.set_result(cached)
                return done
            if digest in self._in_flight:
                self._stats.cache_hits += 1
            else:
                self._stats.cache_misses += 1
                self._in_flight[digest] = self._pool.submit(self._work, digest, data)
            return self._in_flight[digest]

    def _work(self, digest: bytes, data: bytes) -> Outcome:
        try:
            started = time.perf_counter()
            pixels = preprocess(data, self.backbone.image_size, self._max_pixels)
            decoded = time.perf_counter()
            values = (
                self._batcher(pixels) if self._batcher else self.backbone.embed(pixels[None])[0]
            )
            embedding = Embedding(digest, values.copy())  # a view would pin the runtime's buffer
            with self._lock:
                self._stats.decode_seconds += decoded - started
                self._stats.backbone_seconds += time.perf_counter() - decoded
                if _size(embedding) <= self._cache.maxsize:
                    self._cache[digest] = embedding
            return embedding
        except InputError as error:
            return error.at(None)
        finally:
            with self._lock:
                del self._in_flight[digest]

    def _count(self, *, waiting: int) -> None:
        with self._lock:
            self._stats.waiting += waiting


def _size(embedding: Embedding) -> int:
    return embedding.values.nbytes + _ENTRY_OVERHEAD
