"""Sending images to the service within its limits, which may take several requests."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias, TypedDict

from samovar_client import inputs
from samovar_client.connection import Connection, R
from samovar_client.errors import InputError, LimitError
from samovar_client.inputs import Images, Reader, Upload
from samovar_client.results import Classification, Info, Suggestion, Suggestions

OnError: TypeAlias = Callable[[InputError], object] | None

# The usual size of a request's queries, so that it is answered in seconds and in little memory.
_BATCH_COUNT, _BATCH_BYTES = 256, 2**25
ENVELOPE_BYTES = 512  # what a body holds besides its images


class Options(TypedDict, total=False):
    n_samples: int
    seed: int
    coverage: float
    novelty_threshold: float


class Service:
    def __init__(self, connection: Connection, shrink: bool) -> None:
        self.connection, self._shrink = connection, shrink

    @cached_property
    def info(self) -> Info:
        return self.connection.ask(Info, "GET", "/info")

    def reader(self, *, min_side: int = 0) -> Reader:
        side = self.info.model.image_size if self._shrink else None
        return Reader(side, min_side, self.info.limits.max_pixels)

    def predict(
        self, path: str, support: list[Upload], queries: Images, on_error: OnError, options: Options
    ) -> Classification:
        """No answer depends on the other queries, so a long list may go in parts."""
        predictions = []
        for batch in self._batches(queries, on_error, support):
            images = {"support": support, "queries": batch} if support else {"queries": batch}
            result = self.upload(Classification, "POST", path, images, options, on_error)
            for prediction, query in zip(result.predictions, batch, strict=True):
                prediction.id = query.file
            predictions += result.predictions
        result.predictions = predictions
        return result

    def suggest(self, path: str, images: Images, count: int, on_error: OnError) -> list[Suggestion]:
        """A list too long for one request is played off in rounds, whose winners then meet."""
        entrants = None
        scale = max(count // 2, 1)  # room for a few times `count` of even the largest photos
        while True:
            batches = self._batches(entrants or images, on_error, scale=scale)
            heats = [self._heat(path, batch, count, on_error) for batch in batches if batch]
            winners = [winner for heat in heats for winner in heat]
            if len(heats) <= 1 or not winners:
                return [suggestion for _, suggestion in winners]
            if entrants and len(winners) == len(entrants):
                message = f"one request cannot compare more than {count} of these images"
                raise InputError(f"{message}; ask for fewer", "count_too_large", "/count")
            entrants = [upload for upload, _ in winners]

    def upload(
        self,
        reply: type[R],
        method: str,
        path: str,
        images: dict[str, list[Upload]],
        fields: Any = None,
        on_error: OnError = None,
    ) -> R:
        """Send lists of images. A query that `on_error` takes is removed from its list."""
        while True:
            try:
                for part, uploads in images.items():
                    _check_lengths(part, uploads, self.info.limits.max_string_bytes)
                body = json.dumps({**images, **(fields or {})}, default=_to_json).encode()
                headers = {"Content-Type": "application/json"}
                return self.connection.ask(reply, method, path, content=body, headers=headers)
            except InputError as error:
                found = re.fullmatch(r"/(support|queries)/(\d+)(.*)", error.pointer or "")
                if not found:
                    raise
                culprit = images[found[1]][int(found[2])]
                error.pointer, error.file = culprit.pointer + found[3], culprit.file
                if not on_error or culprit.part != "queries":
                    raise
                del images["queries"][int(found[2])]
                on_error(error)

    def _heat(
        self, path: str, batch: list[Upload], count: int, on_error: OnError
    ) -> list[tuple[Upload, Suggestion]]:
        reply = self.upload(
            Suggestions, "POST", path, {"queries": batch}, {"count": count}, on_error
        )
        winners = [(batch[s.index], s) for s in reply.suggestions]
        for upload, suggestion in winners:
            suggestion.index, suggestion.id = upload.index, upload.file
        return winners

    def _batches(
        self, queries: Images, on_error: OnError, support: Sequence[Upload] = (), scale: int = 1
    ) -> Iterator[list[Upload]]:
        """Read queries lazily, in lists that each fit in one request beside `support`."""
        reader, limits = self.reader(), self.info.limits
        room = limits.max_body_bytes - ENVELOPE_BYTES - sum(example.size for example in support)
        if room <= 0:
            raise _too_large("the support set", limits.max_body_bytes)

        def read() -> Iterator[Upload]:
            for index, image in enumerate(inputs.each_image(queries)):
                try:
                    query = reader.read(image, "queries", index)
                    if query.size > room:
                        error = _too_large("the image", limits.max_body_bytes)
                        raise replace(error, pointer=f"{query.pointer}/image", file=query.file)
                except InputError as error:
                    if not on_error:
                        raise
                    on_error(error)
                else:
                    yield query

        n_classes = len({example.label for example in support}) or limits.max_classes
        count = min(limits.max_images - len(support), limits.max_probabilities // n_classes)
        return inputs.batches(
            read(), min(count, scale * _BATCH_COUNT), min(room, scale * _BATCH_BYTES)
        )


def _check_lengths(part: str, uploads: list[Upload], limit: int) -> None:
    """The service refuses a long string before parsing, so it cannot say which image it was."""
    for index, upload in enumerate(uploads):
        if len(upload.base64) > limit:
            message = f"as base64, the image is over {limit:,} bytes (max_string_bytes)"
            raise LimitError(message, "string_too_long", f"/{part}/{index}/image", limit=limit)


def _to_json(value: Any) -> Any:
    return value.to_json() if isinstance(value, Upload) else value.item()  # a NumPy number


def _too_large(what: str, limit: int) -> LimitError:
    message = f"{what} makes the request larger than {limit:,} bytes (max_body_bytes)"
    return LimitError(message, "body_too_large", limit=limit)
