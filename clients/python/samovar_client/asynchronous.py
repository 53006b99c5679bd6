"""The client for asyncio.

A call runs the blocking client in a worker thread, since it reads and shrinks files. Its requests
are sent from the event loop, so cancelling the call hangs up on the service.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent import futures
from contextvars import ContextVar, copy_context
from typing import Any, Self, TypeVar, Unpack

import httpx

from samovar_client import address
from samovar_client.classifier import Classifier
from samovar_client.client import DEFAULT_URL, TIMEOUT, Prepared, SamovarClient
from samovar_client.inputs import Classes, FilePath, Images, Label, Support
from samovar_client.results import (
    Changed,
    Classification,
    Contents,
    Example,
    Info,
    Revision,
    Suggestion,
    Summary,
    Written,
)
from samovar_client.service import OnError, Options

T = TypeVar("T")

# The loop that awaits this thread's call, and a future that is done once it no longer does.
_caller = ContextVar[tuple[asyncio.AbstractEventLoop, futures.Future[Any]]]("caller")


class _Workers(httpx.BaseTransport):
    """Runs calls in threads, and is the transport that brings their requests back to the loop."""

    def __init__(self, transport: httpx.AsyncBaseTransport) -> None:
        self.transport = transport
        self._threads = futures.ThreadPoolExecutor(100)  # as many as httpx has connections

    async def run(self, call: Callable[[], T]) -> T:
        loop, left, context = asyncio.get_running_loop(), futures.Future[Any](), copy_context()
        context.run(_caller.set, (loop, left))
        try:
            return await loop.run_in_executor(self._threads, context.run, call)
        finally:
            left.set_result(None)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        loop, left = _caller.get()
        if left.done():
            raise futures.CancelledError
        reply = asyncio.run_coroutine_threadsafe(self._send(request), loop)
        futures.wait([reply, left], return_when=futures.FIRST_COMPLETED)
        reply.cancel()  # unless it has come
        return reply.result()

    async def _send(self, request: httpx.Request) -> httpx.Response:
        response = await self.transport.handle_async_request(request)
        response.stream = httpx.ByteStream(await response.aread())
        return response


class AsyncClassifier:
    """`Classifier`, to be awaited. Its methods are described in full there."""

    def __init__(self, classifier: Classifier, workers: _Workers) -> None:
        self._sync, self._run = classifier, workers.run

    async def classify(
        self,
        queries: Images,
        *,
        revision: int | None = None,
        on_error: OnError = None,
        **options: Unpack[Options],
    ) -> Classification:
        """Answer as the client's `classify` would. `options` win over the saved ones."""
        return await self._run(
            lambda: self._sync.classify(queries, revision=revision, on_error=on_error, **options)
        )

    async def suggest(
        self,
        images: Images,
        *,
        count: int = 10,
        revision: int | None = None,
        on_error: OnError = None,
    ) -> list[Suggestion]:
        """The unlabelled images whose labels would help most, best first."""
        return await self._run(
            lambda: self._sync.suggest(images, count=count, revision=revision, on_error=on_error)
        )

    async def info(self, *, revision: int | None = None) -> Contents:
        """Its revision, labels, descriptions and saved options."""
        return await self._run(lambda: self._sync.info(revision=revision))

    async def examples(self, *, revision: int | None = None) -> list[Example]:
        """Every example, oldest first."""
        return await self._run(lambda: self._sync.examples(revision=revision))

    async def thumbnail(self, example_id: str) -> bytes:
        """A small JPEG of an example."""
        return await self._run(lambda: self._sync.thumbnail(example_id))

    async def add(
        self,
        support: Support | None = None,
        *,
        classes: Classes = (),
        if_revision: int | None = None,
    ) -> Written:
        """Add examples, or classes and their descriptions, creating the classifier if need be."""
        return await self._run(
            lambda: self._sync.add(support, classes=classes, if_revision=if_revision)
        )

    async def replace(
        self,
        support: Support | None = None,
        *,
        classes: Classes = (),
        if_revision: int | None = None,
        **options: Unpack[Options],
    ) -> Written:
        """Make these the classifier's only examples, classes and options, all or nothing."""
        return await self._run(
            lambda: self._sync.replace(support, classes=classes, if_revision=if_revision, **options)
        )

    async def configure(
        self,
        *,
        classes: Classes | None = None,
        if_revision: int | None = None,
        **options: Unpack[Options],
    ) -> int:
        """Save these options, keeping the others, and return the revision."""
        return await self._run(
            lambda: self._sync.configure(classes=classes, if_revision=if_revision, **options)
        )

    async def relabel(
        self, example_id: str, label: Label, *, if_revision: int | None = None
    ) -> Changed:
        """Move an example to another class, which may be new."""
        return await self._run(
            lambda: self._sync.relabel(example_id, label, if_revision=if_revision)
        )

    async def remove(self, example_id: str, *, if_revision: int | None = None) -> int:
        """Take out one example, and return the revision. Earlier revisions still hold it."""
        return await self._run(lambda: self._sync.remove(example_id, if_revision=if_revision))

    async def delete(self, *, if_revision: int | None = None) -> None:
        """Delete the classifier, with all its examples and revisions."""
        await self._run(lambda: self._sync.delete(if_revision=if_revision))

    async def revisions(self) -> list[Revision]:
        """The revisions that are kept, newest first, with what each one changed."""
        return await self._run(self._sync.revisions)

    async def restore(self, revision: int, *, if_revision: int | None = None) -> int:
        """Make a new revision that equals an earlier one, and return its number."""
        return await self._run(lambda: self._sync.restore(revision, if_revision=if_revision))

    async def erase_history(
        self, *, before: int | None = None, if_revision: int | None = None
    ) -> None:
        """Erase for good the revisions before this one, or the latest, and their images."""
        await self._run(lambda: self._sync.erase_history(before=before, if_revision=if_revision))

    async def export_zip(self, file: FilePath, *, revision: int | None = None) -> None:
        """Write the classifier to a zip of class folders. A failure leaves `file` as it was."""
        await self._run(lambda: self._sync.export_zip(file, revision=revision))

    async def export_onnx(self, file: FilePath, *, revision: int | None = None) -> None:
        """Write the backbone and the classifier as one ONNX file, which runs without Samovar."""
        await self._run(lambda: self._sync.export_onnx(file, revision=revision))

    async def import_zip(
        self, file: FilePath, *, split: str | None = None, if_revision: int | None = None
    ) -> Written:
        """Make an export, or any zip of labelled images, the whole classifier: all or nothing."""
        return await self._run(
            lambda: self._sync.import_zip(file, split=split, if_revision=if_revision)
        )


class AsyncSamovarClient:
    """`SamovarClient`, for asyncio. Its arguments and methods are described in full there."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float | httpx.Timeout = TIMEOUT,
        retries: int = 5,
        shrink: bool = True,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        proxy = None if transport else address.proxy_for(address.checked(url))
        self._workers = _Workers(transport or httpx.AsyncHTTPTransport(proxy=proxy))
        self._sync = SamovarClient(
            url,
            api_key=api_key,
            timeout=timeout,
            retries=retries,
            shrink=shrink,
            transport=self._workers,
        )
        self._sync._connection.proxy = proxy

    async def classify(
        self,
        support: Support | Prepared | None,
        queries: Images,
        *,
        classes: Classes = (),
        on_error: OnError = None,
        **options: Unpack[Options],
    ) -> Classification:
        """Classify `queries` from the labelled examples in `support`."""
        return await self._workers.run(
            lambda: self._sync.classify(
                support, queries, classes=classes, on_error=on_error, **options
            )
        )

    async def suggest(
        self,
        support: Support | Prepared | None,
        images: Images,
        *,
        count: int = 10,
        classes: Classes = (),
        use_names: bool = True,
        on_error: OnError = None,
    ) -> list[Suggestion]:
        """The unlabelled images whose labels would help most, best first. `support` may be None."""
        return await self._workers.run(
            lambda: self._sync.suggest(
                support,
                images,
                count=count,
                classes=classes,
                use_names=use_names,
                on_error=on_error,
            )
        )

    async def prepare(self, support: Support | Prepared | None) -> Prepared:
        """Read and shrink a support set once, to give it to many calls."""
        return await self._workers.run(lambda: self._sync.prepare(support))

    def classifier(self, name: str) -> AsyncClassifier:
        """A handle on the saved classifier of this name, which need not exist yet."""
        return AsyncClassifier(self._sync.classifier(name), self._workers)

    async def classifiers(self) -> list[Summary]:
        """The saved classifiers, by name."""
        return await self._workers.run(self._sync.classifiers)

    async def info(self) -> Info:
        """The service's version, model and limits."""
        return await self._workers.run(self._sync.info)

    async def aclose(self) -> None:
        await self._workers.transport.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
