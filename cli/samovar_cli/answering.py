"""Answers to a batch of queries, from a model in this process or from a service."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from pydantic import ValidationError
from threadpoolctl import threadpool_limits

from samovar_cli.output.terminal import progress, warn
from samovar_datasets import Dataset, Item
from samovar_model import (
    Classification,
    Classifier,
    Embedding,
    Example,
    ImageError,
    InputError,
    Prediction,
    Predictor,
    SamovarError,
)
from samovar_model.piles import embed_items, read_query

if TYPE_CHECKING:
    import samovar_client


class Answerer(NamedTuple):
    heading: Classification  # the reply to no queries, with the labels and the warnings
    answer: Callable[[list[Item]], list[Prediction | str]]  # for each query, or why it has none


Embed: TypeAlias = Callable[[Sequence[Item]], list[Embedding | InputError]]
OnError: TypeAlias = Callable[[InputError], object]


def fit(predictor: Predictor, examples: list[Example], settings: dict[str, Any]) -> Classifier:
    use_names = settings.get("use_names", True)
    return predictor.fit(examples, classes=settings["classes"], use_names=use_names)


def options_of(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that `fit` does not take."""
    return {name: value for name, value in settings.items() if name not in ("classes", "use_names")}


def in_process(predictor: Predictor, dataset: Dataset | None, settings: dict[str, Any]) -> Answerer:
    classifier = fit(predictor, embed_dataset(predictor, dataset), settings)
    options = options_of(settings)

    def answer(queries: list[Item]) -> list[Prediction | str]:
        outcomes = classifier.classify_each(list(map(read_query, queries)), **options)
        return [each if isinstance(each, Prediction) else str(each) for each in outcomes]

    return Answerer(classifier.classify([], **options), answer)


def from_service(classify: Callable[..., "samovar_client.Classification"]) -> Answerer:
    def answer(queries: list[Item]) -> list[Prediction | str]:
        errors: list[samovar_client.InputError] = []
        answered = classify(queries, on_error=errors.append).predictions
        outcomes: dict[int | None, Prediction | str] = {e.index: e.message for e in errors}
        outcomes |= {each.index: Prediction(**each.model_dump()) for each in answered}
        return [outcomes[index] for index in range(len(queries))]

    try:
        return Answerer(Classification(**classify([]).model_dump()), answer)
    except ValidationError as error:
        raise SamovarError("the service is an older Samovar than this; upgrade it") from error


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


@contextmanager
def load(model: str | None, device: str, **machine: Any) -> Iterator[Predictor]:
    """With no cache, since each file is read once."""
    with (
        Predictor(model or "default", device=device, cache_mb=0, **machine) as predictor,
        threadpool_limits(1),  # NumPy's threads would fight the predictor's for the cores
    ):
        yield predictor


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
