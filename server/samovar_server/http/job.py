"""One admitted request: its share of memory, its work off the event loop, and its cancellation."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AsyncExitStack
from io import BytesIO
from typing import Annotated, ParamSpec, TypeVar

from fastapi import Depends, Request, Response
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from samovar_model.embedding import Embedding
from samovar_model.errors import CancelledError, InferenceError, InputError
from samovar_server.errors import BodySizeError, StalledError
from samovar_server.http.limits import check_reply, check_request
from samovar_server.http.parsing import parse
from samovar_server.http.schemas import Body
from samovar_server.service import CurrentService, Service

B = TypeVar("B", bound=Body)
P = ParamSpec("P")
T = TypeVar("T")

_UNRATIONED_BYTES = 2**19  # so that a small body of unknown length need not count as the largest


class Job:
    def __init__(self, request: Request, service: Service, held: AsyncExitStack) -> None:
        self.predictor = service.predictor
        self.shelf = service.shelf
        self.limits = service.settings
        self.stage = service.metrics.stage
        self._request = request
        self._service = service
        self._held = held
        self.gone = threading.Event()
        held.callback(self.gone.set)  # Ray tells of a lost client by cancelling the whole task

    async def read(self, schema: type[B]) -> B:
        body = (await self.receive()).getvalue()  # shares the buffer; a bytearray would be copied
        content_type = self._request.headers.get("content-type", "")
        with self.stage("parse"):
            parsed = await self.run(parse, schema, body, content_type, self.limits)
        check_request(parsed, self.limits)
        return parsed

    async def receive(self, *, compressed: bool = False) -> BytesIO:
        """Take in the body when there is room for it; until then, TCP holds the client back."""
        limit = self.limits.max_body_bytes
        size = int(self._request.headers.get("content-length", limit))
        if size > limit:
            raise BodySizeError("the body", self.limits)
        body = BytesIO()
        chunks = self._request.stream()
        if compressed or await self._fill(body, chunks, until=min(_UNRATIONED_BYTES, limit)):
            share = 1 if compressed else size / limit
            with self.stage("wait"):
                await self._held.enter_async_context(self._service.admission.bodies.hold(share))
            if await self._fill(body, chunks, until=limit):
                raise BodySizeError("the body", self.limits)
        self._held.callback(asyncio.create_task(self._watch_client()).cancel)
        return body

    async def reserve(self, *, images: int, queries: int = 0, labels: Collection[str] = ()) -> None:
        """Wait for room for the features of so many images, and for the reply."""
        share = max(images / self.limits.max_images, check_reply(queries, labels, self.limits))
        with self.stage("wait"):
            await self._held.enter_async_context(self._service.admission.work.hold(share))

    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        self.check_client()
        return await asyncio.wrap_future(self._service.threads.submit(work, *args, **kwargs))

    async def reply(self, answer: BaseModel) -> Response:
        with self.stage("serialize"):
            text = await self.run(to_json, answer, exclude_none=True)
        return Response(text, media_type="application/json")

    def embed(self, images: Sequence[bytes]) -> list[Embedding | InputError]:
        """Blocks, so call it under `run`."""
        worked = self.predictor.stats().backbone_seconds
        try:
            with self.stage("embed"):
                outcomes = self.predictor.embed(images, cancelled=self.gone)
        except InferenceError:
            self._service.failures += 1
            raise
        if self.predictor.stats().backbone_seconds > worked:  # the cache alone proves nothing
            self._service.failures = 0
        return outcomes

    def check_client(self) -> None:
        if self.gone.is_set():
            raise CancelledError("the client has gone")

    async def _fill(self, body: BytesIO, chunks: AsyncIterator[bytes], *, until: int) -> bool:
        """Read on until the body ends (False) or grows past `until` bytes (True)."""
        seconds = self.limits.max_stall_seconds
        try:
            while body.tell() <= until:
                async with asyncio.timeout(seconds):
                    body.write(await anext(chunks))
        except StopAsyncIteration:
            return False
        except ClientDisconnect as error:
            raise CancelledError("the client has gone") from error
        except TimeoutError as error:
            message = f"the upload paused for over {seconds} s (max_stall_seconds)"
            raise StalledError(message, limit=seconds) from error
        return True

    async def _watch_client(self) -> None:
        await self._request.receive()  # after the body, the only message is the disconnect
        self.gone.set()


async def _admit(request: Request, service: CurrentService) -> AsyncIterator[Job]:
    with service.admission.enter():
        async with AsyncExitStack() as held:
            yield Job(request, service, held)


CurrentJob = Annotated[Job, Depends(_admit)]
