"""Answers to a batch of queries, from a model in this process or from a service."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from pydantic import ValidationError

from samovar_cli.output.terminal import progress
from samovar_datasets import DatasetError, Item
from samovar_model import (
    Classification,
    Embedding,
    Example,
    ImageError,
    InputError,
    Predictor,
    Query,
    SamovarError,
)

if TYPE_CHECKING:
    import samovar_client


class Answers(NamedTuple):
    reply: Classification  # to the queries that could be read
    failures: dict[int, str]  # why the others could not, by their place in the batch


Answer: TypeAlias = Callable[[list[Item]], Answers]


def in_process(
    predictor: Predictor,
    examples: Sequence[Item],
    *,
    classes: dict[str, str | None],
    use_names: bool = True,
    **options: Any,
) -> Answer:
    support = embed_examples(predictor, examples)
    classifier = predictor.fit(support, classes=classes, use_names=use_names)

    def answer(queries: list[Item]) -> Answers:
        outcomes = dict(enumerate(embed(predictor, queries)))
        failures = {i: str(why) for i, why in outcomes.items() if isinstance(why, InputError)}
        readable = [
            Query(image, id=queries[i].file)
            for i, image in outcomes.items()
            if isinstance(image, Embedding)
        ]
        return Answers(classifier.classify(readable, **options), failures)

    return answer


def from_service(classify: Callable[..., "samovar_client.Classification"]) -> Answer:
    def answer(queries: list[Item]) -> Answers:
        errors: list[Any] = []
        try:
            reply = Classification(**classify(queries, on_error=errors.append).model_dump())
        except ValidationError as error:
            raise SamovarError("the service is an older Samovar than this; upgrade it") from error
        return Answers(reply, {error.index: error.message for error in errors})

    return answer


def prepare(
    client: "samovar_client.SamovarClient", examples: list[Item]
) -> "samovar_client.Prepared":
    with progress("Reading the examples"):
        return client.prepare([(str(item.label), item) for item in examples])


def load(model: str | None, device: str) -> Predictor:
    return Predictor(model or "default", device=device, cache_mb=0)  # each file is read once


def embed_examples(predictor: Predictor, items: Sequence[Item]) -> list[Example]:
    """A bad example stops the run, since every answer would depend on it."""
    embedded = embed_all(predictor, items, "Reading the examples")
    return [Example(str(item.label), image, file=item.file) for item, image in embedded]


def embed_all(
    predictor: Predictor,
    items: Sequence[Item],
    description: str,
    on_error: Callable[[InputError], object] | None = None,
) -> Iterator[tuple[Item, Embedding]]:
    """A few files at a time, with a progress bar. A bad one raises, unless `on_error` takes it."""
    with progress(description, len(items)) as bar:
        for start in range(0, len(items), step := files_at_once(predictor)):
            batch = items[start : start + step]
            for item, outcome in zip(batch, embed(predictor, batch), strict=True):
                if isinstance(outcome, Embedding):
                    yield item, outcome
                elif on_error:
                    on_error(ImageError(f"{item.file}: {outcome}"))
                else:
                    raise ImageError(f"{item.file}: {outcome}") from outcome
            bar.advance(bar.task_ids[0], len(batch))


def embed(predictor: Predictor, items: Sequence[Item]) -> list[Embedding | InputError]:
    files = [_read(item) for item in items]
    outcomes = iter(predictor.embed_each([file for file in files if isinstance(file, Query)]))
    return [next(outcomes) if isinstance(file, Query) else file for file in files]


def files_at_once(predictor: Predictor) -> int:
    return max(32, 4 * predictor.info.threads)


def _read(item: Item) -> Query | InputError:
    try:
        return Query(item.read(), item.box)
    except OSError as error:
        return ImageError(f"cannot read the file: {error.strerror}")
    except DatasetError as error:
        return ImageError(str(error))
