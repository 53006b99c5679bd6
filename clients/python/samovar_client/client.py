"""The client."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self, Unpack

import httpx

from samovar_client import address, inputs
from samovar_client.classifier import Classifier
from samovar_client.connection import Connection
from samovar_client.errors import InputError
from samovar_client.inputs import Classes, Images, Support
from samovar_client.results import (
    Classification,
    Info,
    Suggestion,
    Summaries,
    Summary,
    SupportWarning,
)
from samovar_client.service import OnError, Options, Question, Service, as_fields
from samovar_client.uploads import Upload
from samovar_datasets import Dataset

DEFAULT_URL = "http://127.0.0.1:8000"
TIMEOUT = httpx.Timeout(600, connect=5)  # thousands of new support images take minutes on a CPU


@dataclass(frozen=True, repr=False)
class Prepared:
    """A support set that `SamovarClient.prepare` has read and shrunk. Its fields may change."""

    examples: list[Upload]
    empty: list[str]
    notes: list[str]
    dataset: Dataset | None  # an export has descriptions and options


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
        transport = transport or httpx.HTTPTransport(proxy=proxy)
        http = httpx.Client(timeout=timeout, transport=transport)
        self._connection = Connection(url, retries, http, api_key)
        self._connection.proxy = proxy
        self._service = Service(self._connection, shrink)

    def classify(
        self,
        support: Support | Prepared | None,
        queries: Images,
        *,
        classes: Classes = (),
        on_error: OnError = None,
        **options: Unpack[Options],
    ) -> Classification:
        """Classify `queries` from the labelled examples in `support`.

        `support` maps labels to images, lists (label, image) pairs, or is the path of a folder,
        zip or table of labelled images. An image is a path, bytes, a binary file, a PIL image, an
        RGB array or a `Boxed` one; a folder, zip or table stands for the images in it.

        For a model that reads text, `classes` maps labels to descriptions, or lists labels that
        have no examples; `support` may then be None. `options` are `n_samples`, `seed`,
        `coverage`, `novelty_threshold`, `thresholds`, `explain` and `use_names`.

        A bad query raises, unless `on_error` takes its error; it is then left out.
        """
        prepared = self.prepare(support)
        examples = prepared.examples
        named, options = self._service.with_saved(prepared.dataset, classes, options)
        if not examples and not named:
            raise InputError("there are no labelled images", "no_classes")
        question = Question("/episodes/predict", as_fields(options, named), examples, on_error)
        result = self._service.predict(question, queries)
        for prediction in result.predictions:
            if (nearest := prediction.nearest) and nearest.index is not None:
                nearest.file = examples[nearest.index].file
        files = {example.pointer: example.file or example.pointer for example in examples}
        for warning in result.warnings:
            warning.files = [files[pointer] for pointer in warning.pointers if pointer in files]
        empty = [inputs.empty_class(label) for label in prepared.empty if label not in named]
        result.warnings += [SupportWarning.note(text) for text in prepared.notes]
        result.warnings += [SupportWarning.note(text, "empty_class") for text in empty]
        return result

    def suggest(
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
        prepared = self.prepare(support)
        for note in prepared.notes:
            inputs.log.warning(note)
        given: Options = {} if use_names else {"use_names": False}
        named, options = self._service.with_saved(prepared.dataset, classes, given)
        fields = as_fields({"use_names": options.get("use_names", True)}, named)
        question = Question("/episodes/suggest", fields, prepared.examples, on_error)
        return self._service.suggest(question, images, count)

    def prepare(self, support: Support | Prepared | None) -> Prepared:
        """Read and shrink a support set once, to give it to many calls."""
        if isinstance(support, Prepared):
            return support
        found = inputs.labelled(support)
        examples = list(self._service.reader().support(found.examples))
        return Prepared(examples, found.empty, found.notes, found.dataset)

    def classifier(self, name: str) -> Classifier:
        """A handle on the saved classifier of this name, which need not exist yet."""
        return Classifier(self._service, name)

    def classifiers(self) -> list[Summary]:
        """The saved classifiers, by name."""
        pages = self._connection.pages(Summaries, "/classifiers", {})
        return [summary for page in pages for summary in page.classifiers]

    def info(self) -> Info:
        """The service's version, model and limits."""
        return self._service.refresh_info()

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
