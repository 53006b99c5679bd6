"""Turns what was sent into an edit, by embedding its images and making copies of them."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from samovar_model import Embedding, Example, InputError, Predictor, Query
from samovar_model.errors import check_cancelled
from samovar_model.inputs import Box, require
from samovar_server.classifiers import copies
from samovar_server.classifiers.archive import Unpacked
from samovar_server.classifiers.bodies import Changes, Contribution
from samovar_server.classifiers.edits import Edit, Record, State, no_example, sha256
from samovar_server.errors import MalformedError, StorageError
from samovar_server.http.limits import enforce
from samovar_server.settings import Settings

if TYPE_CHECKING:
    from samovar_server.classifiers.store import Store

_COPIES_AT_ONCE = 64


@dataclass(frozen=True)
class Intake:
    """It serves one request about one classifier."""

    name: str
    store: "Store"
    predictor: Predictor
    settings: Settings
    cancelled: threading.Event

    def additions(self, body: Contribution, *, start_over: bool = False) -> Edit:
        return replace(
            self._add(body.support),
            start_over=start_over,
            more_classes=body.descriptions,
            options=body.saved_options,
        )

    def changes(self, body: Changes, base: State, *, to_save: bool = True) -> Edit:
        """`base` is the state whose examples the changes name."""
        known = {example.id: example for example in base.examples}
        update: dict[str, dict[str, Any]] = {}
        reboxed = {}
        for n, sent in enumerate(body.update):
            if sent.id not in known:
                raise no_example(sent.id)
            fields = update.setdefault(sent.id, {})
            if sent.label is not None:
                length, pointer = len(sent.label), f"/update/{n}/label"
                enforce(self.settings, "max_label_length", length, "characters in a label", pointer)
                fields["label"] = sent.label
            if "box" in sent.model_fields_set and sent.box != known[sent.id].box:
                reboxed[sent.id] = replace(known[sent.id], box=sent.box)
        edit = self._add(body.support, to_save=to_save)
        embeddings = dict(edit.embeddings)
        for example, embedding in chain.from_iterable(self.embed_copies(list(reboxed.values()))):
            update[example.id] |= {"box": example.box, "digest": embedding.digest}
            embeddings[embedding.digest] = embedding
        return replace(
            edit,
            update=update,
            remove=body.remove,
            classes=body.descriptions if "classes" in body.model_fields_set else None,
            options=body.saved_options,
            embeddings=embeddings,
        )

    def archive(self, zipped: Unpacked) -> Edit:
        """What was exported comes back as it was stored, and the other images are new examples."""
        old = zipped.exported
        self._check_features(old)
        stale = [example for example in old.add if example.digest not in old.embeddings]
        again = [Example(e.label, old.copies[e.copy], e.box, id=e.id) for e in stale]
        with _naming_files(again):
            made = dict(zip((e.digest for e in stale), self.embed(again), strict=True))
        with _naming_files(zipped.others):
            new = self._add(zipped.others)
        return replace(
            old,
            add=[*old.add, *new.add],
            copies={**new.copies, **old.copies},
            embeddings={**new.embeddings, **made, **old.embeddings},
        )

    def embed_copies(self, examples: Sequence[Record]) -> Iterator[list[tuple[Record, Embedding]]]:
        """A few at a time, to bound the memory."""
        for start in range(0, len(examples), _COPIES_AT_ONCE):
            some = examples[start : start + _COPIES_AT_ONCE]
            with self.store.reading(self.name) as reader:
                images = dict(reader.copies([example.copy for example in some]))
            if any(example.copy not in images for example in some):
                raise StorageError("the classifier was erased while it was being read; try again")
            try:
                embeddings = self.embed([Example(e.label, images[e.copy], e.box) for e in some])
            except InputError as error:
                assert error.index is not None
                raise error.at(f"/examples/{some[error.index].id}") from None
            yield list(zip(some, embeddings, strict=True))

    def _add(self, examples: Sequence[Example], *, to_save: bool = True) -> Edit:
        embeddings = self.embed(examples)
        kept = self._copies(examples) if to_save else {}
        names = {image: sha256(copy) for image, copy in kept.items()}
        return Edit(
            add=[
                Record(
                    f"new-{n}", e.label, e.file, e.box, embedding.digest, names.get(e.image, b"")
                )
                for n, (e, embedding) in enumerate(zip(examples, embeddings, strict=True))
            ],
            copies={names[image]: copy for image, copy in kept.items()},
            embeddings={embedding.digest: embedding for embedding in embeddings},
        )

    def _copies(self, examples: Sequence[Example]) -> dict[bytes | Embedding, bytes]:
        """One for each image, however many boxes it came with."""
        boxes: dict[bytes, list[Box]] = defaultdict(list)
        for example in examples:
            boxes[cast(bytes, example.image)] += [example.box] if example.box else []
        kept: dict[bytes | Embedding, bytes] = {}
        for image in boxes:
            check_cancelled(self.cancelled)
            kept[image] = copies.downsize(image, boxes[image], max_pixels=self.settings.max_pixels)
        return kept

    def _check_features(self, exported: Edit) -> None:
        """Unlike this model's own, they would break every query of the classifier."""
        if not exported.embeddings:
            return
        first = exported.add[0]
        sample = [Example(first.label, exported.copies[first.copy], first.box, id=first.id)]
        with _naming_files(sample):
            own = self.embed(sample)[0].values
        if not all(_is_like(own, embedding.values) for embedding in exported.embeddings.values()):
            raise MalformedError("the features in the zip's samovar.bin are damaged")

    def embed(self, images: Sequence[Example | Query], part: str = "support") -> list[Embedding]:
        return require(self.predictor.embed_each(images, cancelled=self.cancelled), part)


def _is_like(own: NDArray[Any], values: NDArray[Any]) -> bool:
    if own.dtype.names:  # a record of arrays, whose sizes follow the image's
        return (values.dtype.names, values.shape) == (own.dtype.names, own.shape)
    return (values.dtype, values.shape) == (own.dtype, own.shape) and bool(
        np.isfinite(values).all()
    )


@contextmanager
def _naming_files(examples: Sequence[Example]) -> Iterator[None]:
    """A zip has no `/support/3` to point at."""
    try:
        yield
    except InputError as error:
        if error.index is None:
            raise
        message = f"{str(examples[error.index].id)[-300:]!r} in the zip: {error}"
        raise type(error)(message, code=error.code, limit=error.limit) from None
