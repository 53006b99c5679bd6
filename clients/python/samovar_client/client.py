"""The client."""

from __future__ import annotations

from typing import Self, Unpack

import httpx

from samovar_client import address, inputs
from samovar_client.classifier import Classifier
from samovar_client.connection import Connection
from samovar_client.inputs import Images, Prepared, Support
from samovar_client.results import Classification, Info, Summaries, Summary, SupportWarning
from samovar_client.service import OnError, Options, Service

DEFAULT_URL = "http://127.0.0.1:8000"
TIMEOUT = httpx.Timeout(600, connect=5)  # thousands of new support images take minutes on a CPU


class SamovarClient:
    """A connection to a Samovar service, which threads may share.

    `api_key` defaults to $SAMOVAR_API_KEY. An overloaded service or a lost connection is tried
    `retries` more times. With `shrink`, and Pillow installed, large photos are sent smaller.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float | httpx.Timeout = TIMEOUT,
        retries: int = 5,
        shrink: bool = True,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        target = address.checked(url)
        proxy = None if transport else address.proxy_for(target)
        http = httpx.Client(
            timeout=timeout, transport=transport or httpx.HTTPTransport(proxy=proxy)
        )
        self._connection = Connection(url, retries, http, api_key)
        self._connection.proxy = proxy
        self._service = Service(self._connection, shrink)

    def classify(
        self,
        support: Support | Prepared,
        queries: Images,
        *,
        on_error: OnError = None,
        **options: Unpack[Options],
    ) -> Classification:
        """Classify `queries` from the labelled examples in `support`.

        `support` maps labels to images, lists (label, image) pairs, or is a folder of class
        folders. An image is a path, bytes, a binary file or a PIL image; a folder stands for the
        images in it. A bad query raises, unless `on_error` takes its error; it is then left out.
        """
        prepared = support if isinstance(support, Prepared) else self.prepare(support)
        examples = prepared.examples
        result = self._service.predict("/episodes/predict", examples, queries, on_error, options)
        for nearest in (prediction.nearest for prediction in result.predictions):
            nearest.file = None if nearest.index is None else examples[nearest.index].file
        files = {example.pointer: example.file or example.pointer for example in examples}
        for warning in result.warnings:
            warning.files = [files[pointer] for pointer in warning.pointers if pointer in files]
        result.warnings += prepared.warnings
        return result

    def prepare(self, support: Support) -> Prepared:
        """Read and shrink a support set once, to give it to many calls."""
        classes = inputs.labelled(support)
        examples = list(self._service.reader().support(classes))
        empty = sorted({label for label, _ in classes} - {example.label for example in examples})
        notes = [f"the class {label!r} has no images, so it is left out" for label in empty]
        warnings = [SupportWarning(code="empty_class", message=n, pointers=[]) for n in notes]
        return Prepared(examples, warnings)

    def classifier(self, name: str) -> Classifier:
        """A handle on the saved classifier of this name, which need not exist yet."""
        return Classifier(self._service, name)

    def classifiers(self) -> list[Summary]:
        """The saved classifiers, by name."""
        pages = self._connection.pages(Summaries, "/classifiers")
        return [summary for page in pages for summary in page.classifiers]

    def info(self) -> Info:
        """The service's version, model and limits."""
        self._service.info = self._connection.ask(Info, "GET", "/info")
        return self._service.info

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
