"""An admitted request: its body, its share of memory, its cancellation and its reply."""

import asyncio
import threading
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import AsyncExitStack
from io import BytesIO
from typing import IO, Annotated, Any

from anyio import from_thread, to_thread
from fastapi import Depends, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from samovar_model.errors import CancelledError
from samovar_server.errors import BodySizeError, StalledError
from samovar_server.http.admission import Budget
from samovar_server.http.limits import check_request, share_of_work
from samovar_server.http.parsing import parse
from samovar_server.http.schemas import Body
from samovar_server.service import CurrentService, Service

_UNRATIONED_BYTES = 2**19  # so that a small body of unknown length need not count as the largest


class AdmittedRequest:
    """Routes run in threads, so what they call here blocks."""

    def __init__(self, request: Request, service: Service, held: AsyncExitStack) -> None:
        self.cancelled = threading.Event()
        self._request = request
        self._limits = service.settings
        self._admission = service.admission
        self._stage = service.metrics.stage
        self._held = held
        held.callback(self.cancelled.set)  # Ray tells of a lost client by cancelling the whole task

    def reserve(
        self, body: Body | None = None, *, examples: int = 0, labels: Collection[str] = ()
    ) -> None:
        """Wait for memory for the body's work, and for that of any other examples and labels."""
        share = share_of_work(body or Body(), examples, labels, self._limits)
        from_thread.run(self._hold, self._admission.work, share)

    def reply(self, answer: BaseModel, headers: Mapping[str, str] | None = None) -> Response:
        with self._stage("serialize"):
            return Response(to_json(answer, exclude_none=True), 200, headers, "application/json")

    def download(
        self, file: IO[bytes], media_type: str, headers: Mapping[str, str] | None = None
    ) -> Response:
        """Send a file, and close it."""
        return StreamingResponse(_drain(file), 200, headers, media_type)

    def check_client(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError("the client has gone")

    async def read(self, schema: type[Body]) -> Body:
        body = (await self.receive()).getvalue()  # shares the buffer; a bytearray would be copied
        content_type = self._request.headers.get("content-type", "")
        with self._stage("parse"):
            parsed = await to_thread.run_sync(parse, schema, body, content_type, self._limits)
        check_request(parsed, self._limits)
        return parsed

    async def receive(self, *, compressed: bool = False) -> BytesIO:
        """Take in the body when there is memory for it; until then, TCP holds the client back."""
        limit = self._limits.max_body_bytes
        size = int(self._request.headers.get("content-length", limit))
        if size > limit:
            raise BodySizeError("the body", self._limits)
        body = BytesIO()
        chunks = self._request.stream()
        if compressed or await self._fill(body, chunks, until=min(_UNRATIONED_BYTES, limit)):
            await self._hold(self._admission.bodies, 1 if compressed else size / limit)
            if await self._fill(body, chunks, until=limit):
                raise BodySizeError("the body", self._limits)
        self._held.callback(asyncio.create_task(self._watch_client()).cancel)
        body.seek(0)
        return body

    async def _hold(self, budget: Budget, share: float) -> None:
        with self._stage("wait"):
            await self._held.enter_async_context(budget.hold(share))

    async def _fill(self, body: BytesIO, chunks: AsyncIterator[bytes], *, until: int) -> bool:
        """Read on until the body ends (False) or grows past `until` bytes (True)."""
        seconds = self._limits.max_stall_seconds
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
        self.cancelled.set()


def _drain(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(2**20), b"")


async def _admit(request: Request, service: CurrentService) -> AsyncIterator[AdmittedRequest]:
    with service.admission.enter():
        async with AsyncExitStack() as held:
            yield AdmittedRequest(request, service, held)


ADMIT = Depends(_admit)
Admitted = Annotated[AdmittedRequest, ADMIT]


async def _upload(request: Admitted) -> IO[bytes]:
    return await request.receive(compressed=True)


Upload = Annotated[IO[bytes], Depends(_upload)]


def read(schema: type[Body]) -> Any:
    """Marks a route's parameter as its body, in JSON or as a form."""

    async def body(request: Admitted) -> Body:
        return await request.read(schema)

    return Depends(body)
