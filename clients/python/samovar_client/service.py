"""Sending images to the service within its limits, which may take several requests."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, TypedDict, TypeVar

from samovar_client import inputs, uploads
from samovar_client.connection import Connection, R
from samovar_client.errors import InputError, LimitError
from samovar_client.inputs import Classes, Images
from samovar_client.results import Classification, Info, Suggestion, Suggestions, SupportWarning
from samovar_client.uploads import Reader, Upload
from samovar_datasets import Dataset

OnError: TypeAlias = Callable[[InputError], object] | None
Answer = TypeVar("Answer", Classification, Suggestions)

# The usual size of a request's queries, so that it is answered in seconds and in little memory.
_BATCH_COUNT, _BATCH_BYTES = 256, 2**25
_ENVELOPE_BYTES = 512  # what a body holds besides its images and fields
# These grow with the queries, and with classes and options that only the service may know.
_TOO_MUCH_WORK = ("too_many_probabilities", "too_many_draws")


class Options(TypedDict, total=False):
    n_samples: int
    seed: int
    coverage: float
    novelty_threshold: float
    thresholds: Mapping[Any, float]
    explain: bool
    use_names: bool


def as_fields(options: Options, classes: Mapping[str, str | None] | None = None) -> dict[str, Any]:
    fields: dict[str, Any] = dict(options)
    if thresholds := options.get("thresholds"):
        fields["thresholds"] = {str(label): value for label, value in thresholds.items()}
    if classes:
        fields["classes"] = [{"label": k, "description": text} for k, text in classes.items()]
    return fields


@dataclass
class Question:
    """What goes with every batch of queries."""

    path: str
    fields: dict[str, Any]
    support: list[Upload]
    on_error: OnError


class Service:
    def __init__(self, connection: Connection, shrink: bool) -> None:
        self.connection, self._shrink = connection, shrink

    @cached_property
    def info(self) -> Info:
        return self.refresh_info()

    def refresh_info(self) -> Info:
        self.info = self.connection.ask(Info, "GET", "/info")
        return self.info

    def reader(self, *, min_side: int = 0) -> Reader:
        model = self.info.model
        # A model that finds evidence looks closer, into pixels that shrinking would drop.
        side = model.image_size if self._shrink and not model.explains else None
        return Reader(side, min_side, self.info.limits.max_pixels)

    def with_saved(
        self, dataset: Dataset | None, classes: Classes, options: Options
    ) -> tuple[dict[str, str | None], Options]:
        """The caller's descriptions and options, over those that an export has saved."""
        saved: Any = {}
        if dataset:
            reads_text = self.info.model.reads_text and options.get("use_names", True)
            saved = dataset.settings(reads_text=reads_text)
        return saved.pop("classes", {}) | inputs.described(classes), saved | options

    def free_bytes(self, fields: Mapping[str, Any]) -> int:
        """How much of a body is left for images."""
        return self.info.limits.max_body_bytes - _ENVELOPE_BYTES - len(_encode(fields))

    def predict(self, question: Question, queries: Images) -> Classification:
        """No answer depends on the other queries, so a long list may go in parts."""
        predictions, notes = [], list[str]()
        read = self._read(question, queries, notes.append)
        for batch, result in self._answers(Classification, question, self._batches(question, read)):
            for prediction, query in zip(result.predictions, batch, strict=True):
                prediction.id, prediction.index, prediction.box = query.file, query.index, query.box
            predictions += result.predictions
        result.predictions = predictions
        result.warnings += map(SupportWarning.note, notes)
        return result

    def suggest(self, question: Question, images: Images, count: int) -> list[Suggestion]:
        """A list too long for one request is played off in rounds, whose winners then meet."""
        question.fields["count"] = count
        scale = max(count // 2, 1)  # room for a few times `count` of even the largest photos
        entrants: Iterable[Upload] = self._read(question, images, inputs.log.warning)
        while True:
            winners, heats, entered = list[tuple[Upload, Suggestion]](), 0, 0
            batches = filter(None, self._batches(question, entrants, scale))
            for batch, reply in self._answers(Suggestions, question, batches):
                winners += [(batch[pick.index], pick) for pick in reply.suggestions]
                heats, entered = heats + 1, entered + len(batch)
            if heats <= 1 or len(winners) <= count:
                break
            if len(winners) == entered and isinstance(entrants, list):
                message = f"one request cannot compare more than {count} of these images"
                raise InputError(f"{message}; ask for fewer", "count_too_large", "/count")
            entrants = [upload for upload, _ in winners]
        for upload, pick in winners:
            pick.index, pick.id, pick.box = upload.index, upload.file, upload.box
        return [pick for _, pick in winners]

    def upload(
        self, reply: type[R], method: str, path: str, body: dict[str, Any], guard: int | None = None
    ) -> R:
        """Send a body with lists of images. An error about one of them names the caller's own."""
        try:
            for part in ("support", "queries"):
                _check_lengths(part, body.get(part, []), self.info.limits.max_string_bytes)
            headers = {"Content-Type": "application/json"}
            return self.connection.ask(
                reply, method, path, content=_encode(body), headers=headers, if_revision=guard
            )
        except InputError as error:
            if found := re.fullmatch(r"/(support|queries)/(\d+)(.*)", error.pointer or ""):
                culprit = body[found[1]][int(found[2])]
                error.pointer, error.file = culprit.pointer + found[3], culprit.file
            raise

    def _answers(
        self, kind: type[Answer], question: Question, batches: Iterable[list[Upload]]
    ) -> Iterator[tuple[list[Upload], Answer]]:
        """Each batch, less the queries that `on_error` took, with its reply."""
        for batch in batches:
            try:
                reply = self._ask(kind, question, batch)
            except LimitError as error:
                if error.code not in _TOO_MUCH_WORK or not (half := len(batch) // 2):
                    raise
                yield from self._answers(kind, question, [batch[:half], batch[half:]])
            else:
                if reply.fingerprint != self.info.model.fingerprint:  # it may need larger images
                    self.refresh_info()
                if reply.revision:  # so that an edit cannot come between two parts
                    question.fields["revision"] = reply.revision
                yield batch, reply

    def _ask(self, kind: type[Answer], question: Question, batch: list[Upload]) -> Answer:
        support = {"support": question.support} if question.support else {}
        while True:
            try:
                body = {**support, "queries": batch, **question.fields}
                return self.upload(kind, "POST", question.path, body)
            except InputError as error:
                if not question.on_error or not re.match(r"/queries/\d", error.pointer or ""):
                    raise
                batch[:] = [query for query in batch if query.index != error.index]
                question.on_error(error)

    def _read(
        self, question: Question, queries: Images, note: Callable[[str], object]
    ) -> Iterator[Upload]:
        reader, free = self.reader(), self._free_beside(question)
        for index, image in enumerate(inputs.each_image(queries, note)):
            try:
                query = reader.read(image, "queries", index)
                if query.size > free:
                    error = self._too_large("the image")
                    raise replace(error, pointer=f"{query.pointer}/image", file=query.file)
            except InputError as error:
                if not question.on_error:
                    raise
                question.on_error(error)
            else:
                yield query

    def _batches(
        self, question: Question, queries: Iterable[Upload], scale: int = 1
    ) -> Iterator[list[Upload]]:
        count = min(self.info.limits.max_images - len(question.support), scale * _BATCH_COUNT)
        return uploads.batches(
            queries, count, min(self._free_beside(question), scale * _BATCH_BYTES)
        )

    def _free_beside(self, question: Question) -> int:
        free = self.free_bytes(question.fields) - sum(example.size for example in question.support)
        if free <= 0:
            raise self._too_large("the support set")
        return free

    def _too_large(self, what: str) -> LimitError:
        limit = self.info.limits.max_body_bytes
        message = f"{what} makes the request larger than {limit:,} bytes (max_body_bytes)"
        return LimitError(message, "body_too_large", limit=limit)


def _check_lengths(part: str, images: list[Upload], limit: int) -> None:
    """The service refuses a long string before parsing, so it cannot say which image it was."""
    for index, upload in enumerate(images):
        if len(upload.base64) > limit:
            message = f"as base64, the image is over {limit:,} bytes (max_string_bytes)"
            raise LimitError(message, "string_too_long", f"/{part}/{index}/image", limit=limit)


def _encode(body: Mapping[str, Any]) -> bytes:
    def plain(value: Any) -> Any:
        return value.to_json() if isinstance(value, Upload) else value.item()  # a NumPy number

    return json.dumps(body, default=plain).encode()
