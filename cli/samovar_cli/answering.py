"""Answers to a batch of queries, from a model in this process or from a service."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from pydantic import ValidationError

from samovar_cli.output.terminal import progress, warn
from samovar_datasets import Dataset, Item
from samovar_model import (
    Classification,
    Classifier,
    Embedding,
    Example,
    ImageError,
    InputError,
    Predictor,
    Query,
    SamovarError,
)
from samovar_model.piles import embed_items

if TYPE_CHECKING:
    import samovar_client


class Answers(NamedTuple):
    reply: Classification  # to the queries that could be read
    failures: dict[int, str]  # why the others could not, by their place in the batch


Answer: TypeAlias = Callable[[list[Item]], Answers]
Embed: TypeAlias = Callable[[Sequence[Item]], list[Embedding | InputError]]
OnError: TypeAlias = Callable[[InputError], object]


def fit(predictor: Predictor, examples: list[Example], settings: dict[str, Any]) -> Classifier:
    use_names = settings.get("use_names", True)
    return predictor.fit(examples, classes=settings["classes"], use_names=use_names)


def options_of(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that `fit` does not take."""
    return {name: value for name, value in settings.items() if name not in ("classes", "use_names")}


def in_process(predictor: Predictor, dataset: Dataset | None, settings: dict[str, Any]) -> Answer:
    classifier = fit(predictor, embed_dataset(predictor, dataset), settings)

    def answer(queries: list[Item]) -> Answers:
        outcomes = dict(enumerate(embed_items(predictor, queries)))
        failures = {i: str(why) for i, why in outcomes.items() if isinstance(why, InputError)}
        readable = [
            Query(image, id=queries[i].file)
            for i, image in outcomes.items()
            if isinstance(image, Embedding)
        ]
        return Answers(classifier.classify(readable, **options_of(settings)), failures)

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


def download(url: str, name: str, revision: int | None, file: Path) -> tuple[int, str]:
    """Write a saved classifier's zip, and give its revision and the name of the service's model."""
    from samovar_client import SamovarClient

    with SamovarClient(url) as client:
        classifier = client.classifier(name)
        number = classifier.info(revision=revision).revision
        classifier.export_zip(file, revision=number)
        return number, client.info().model.name


def load(model: str | None, device: str) -> Predictor:
    return Predictor(model or "default", device=device, cache_mb=0)  # each file is read once


def embed_dataset(
    predictor: Predictor, dataset: Dataset | None, embed: Embed | None = None
) -> list[Example]:
    """A bad example stops the run, since every answer would depend on it."""
    if dataset is None:
        return []
    same_model = dataset.features_fingerprint == predictor.info.features_fingerprint
    if dataset.features_fingerprint and not same_model:
        warn("another model or precision made this export, so its answers will differ a little")
    stored = {
        item: Embedding.from_bytes(*features)
        for item in dataset.items
        if same_model and item.features and (features := item.features())
    }
    rest = [item for item in dataset.items if item not in stored]
    images = stored | dict(embed_all(predictor, rest, "Reading the examples", embed))
    return [as_example(item, images[item]) for item in dataset.items]


def as_example(item: Item, image: Embedding) -> Example:
    return Example(str(item.label), image, file=item.file)


def embed_all(
    predictor: Predictor,
    items: Sequence[Item],
    description: str,
    embed: Embed | None = None,
    on_error: OnError | None = None,
) -> Iterator[tuple[Item, Embedding]]:
    """A few files at a time, with a progress bar. A bad one raises, unless `on_error` takes it."""
    embed = embed or partial(embed_items, predictor)
    with progress(description, len(items)) as bar:
        for start in range(0, len(items), step := files_at_once(predictor)):
            batch = items[start : start + step]
            for item, outcome in zip(batch, embed(batch), strict=True):
                if isinstance(outcome, Embedding):
                    yield item, outcome
                elif on_error:
                    on_error(ImageError(f"{item.file}: {outcome}"))
                else:
                    raise ImageError(f"{item.file}: {outcome}") from outcome
            bar.advance(bar.task_ids[0], len(batch))


def files_at_once(predictor: Predictor) -> int:
    return max(32, 4 * predictor.info.threads)
