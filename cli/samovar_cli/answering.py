"""Answers to a batch of queries, from a model in this process or from a service."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from samovar_datasets import DatasetError, Item

from samovar_cli.output.terminal import progress
from samovar_model import (
    Classification,
    Classifier,
    Embedding,
    Example,
    ImageError,
    InputError,
    Predictor,
    Query,
)

if TYPE_CHECKING:
    import samovar_client


class Answers(NamedTuple):
    reply: Classification  # to the queries that could be read
    failures: dict[int, str]  # why the others could not, by their place in the batch


Answer: TypeAlias = Callable[[list[Item]], Answers]


def in_process(predictor: Predictor, classifier: Classifier, **options: Any) -> Answer:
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
        reply = classify(queries, on_error=errors.append).model_dump()
        return Answers(Classification(**reply), {error.index: error.message for error in errors})

    return answer


def embed_examples(predictor: Predictor, items: Sequence[Item]) -> list[Example]:
    """A bad example stops the run, since every answer would depend on it."""
    examples = []
    with progress("Reading the examples", len(items)) as bar:
        for start in range(0, len(items), step := files_at_once(predictor)):
            batch = items[start : start + step]
            for item, outcome in zip(batch, embed(predictor, batch), strict=True):
                if isinstance(outcome, InputError):
                    raise ImageError(f"{item.file}: {outcome}") from outcome
                examples.append(Example(str(item.label), outcome, file=item.file))
            bar.advance(bar.task_ids[0], len(batch))
    return examples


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
