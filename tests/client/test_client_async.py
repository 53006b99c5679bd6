import asyncio
import inspect
import pydoc

import httpx
import pytest

from samovar_client import (
    AsyncClassifier,
    AsyncSamovarClient,
    Classifier,
    SamovarClient,
    UnavailableError,
)


def operations(kind):
    return {
        name: (inspect.signature(method), (method.__doc__ or "").partition("\n")[0])
        for name, method in vars(kind).items()
        if not name.startswith("_") and name not in ("close", "aclose", "classifier")
    }


@pytest.mark.parametrize(
    ("blocking", "awaited"), [(SamovarClient, AsyncSamovarClient), (Classifier, AsyncClassifier)]
)
def test_the_twins_have_the_same_plain_methods(blocking, awaited):
    assert operations(blocking) == operations(awaited)
    assert all(inspect.iscoroutinefunction(getattr(awaited, name)) for name in operations(awaited))
    assert "Generator" not in pydoc.render_doc(blocking) + pydoc.render_doc(awaited)


def test_many_calls_are_in_flight_at_once(server_url, support, picture):
    colours = ["red", "blue"] * 20
    together = asyncio.Barrier(len(colours))

    class Gate(httpx.AsyncHTTPTransport):
        async def handle_async_request(self, request):
            if request.method == "POST":
                await together.wait()
            return await super().handle_async_request(request)

    async def classify_all():
        async with AsyncSamovarClient(server_url, transport=Gate()) as client, asyncio.timeout(60):
            return await asyncio.gather(*(client.classify(support, picture(c)) for c in colours))

    assert [result.predictions[0].label for result in asyncio.run(classify_all())] == colours


def test_cancelling_hangs_up_and_a_timeout_holds():
    async def converse():
        callers = asyncio.Queue()
        silent = await asyncio.start_server(lambda *ends: callers.put_nowait(ends), "127.0.0.1", 0)
        url = f"http://127.0.0.1:{silent.sockets[0].getsockname()[1]}"
        async with silent, AsyncSamovarClient(url) as client, asyncio.timeout(60):
            call = asyncio.create_task(client.info())
            reader, writer = await callers.get()
            await reader.readuntil(b"\r\n\r\n")
            call.cancel()
            assert await reader.read() == b""
            assert call.cancelled()
            writer.close()
            async with AsyncSamovarClient(url, timeout=0.05) as impatient:
                with pytest.raises(UnavailableError, match="did not answer in time"):
                    await impatient.info()

    asyncio.run(converse())


def test_an_app_in_this_process_can_be_the_transport(make_app, support, picture):
    async def classify(app):
        async with (
            app.router.lifespan_context(app),
            AsyncSamovarClient(transport=httpx.ASGITransport(app)) as client,
        ):
            return await client.classify(support, picture("red"))

    assert asyncio.run(classify(make_app())).predictions[0].label == "red"
