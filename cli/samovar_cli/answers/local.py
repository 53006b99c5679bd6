"""Answers from a model in this process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from samovar_cli.answers.source import Failure, Row, Source, id_of
from samovar_cli.answers.support_set import Example, by_pointer
from samovar_cli.output.terminal import progress
from samovar_model import ImageError, InputError, Predictor
from samovar_model.embedding import Embedding
from samovar_model.results import Options


@contextmanager
def episode(model: str, examples: list[Example], options: Options) -> Iterator[Source]:
    with Predictor(model, cache_mb=0) as predictor:  # each file is read once
        batch_size = max(32, 4 * predictor.info.threads)  # files in memory at once
        embeddings = _embed_support(predictor, examples, batch_size)
        classifier = predictor.fit([example.label for example in examples], embeddings)

        def answer(paths: list[Path]) -> Iterator[Row]:
            readable = {}
            for path, outcome in zip(paths, _embed(predictor, paths), strict=True):
                if isinstance(outcome, Embedding):
                    readable[id_of(path)] = outcome
                else:
                    yield Failure(id_of(path), str(outcome))
            predictions = classifier.predict(list(readable.values()), options).predictions
            for name, prediction in zip(readable, predictions, strict=True):
                yield prediction.model_copy(update={"id": name})

        yield Source(classifier.predict([], options), by_pointer(examples), batch_size, answer)


def _embed_support(predictor: Predictor, examples: list[Example], step: int) -> list[Embedding]:
    embeddings = []
    with progress("Reading the examples", len(examples)) as bar:
        for start in range(0, len(examples), step):
            batch = examples[start : start + step]
            outcomes = _embed(predictor, [example.image for example in batch])
            for example, outcome in zip(batch, outcomes, strict=True):
                if isinstance(outcome, InputError):
                    raise ImageError(f"{example.file}: {outcome}") from outcome
                embeddings.append(outcome)
            bar.advance(bar.task_ids[0], len(batch))
    return embeddings


def _embed(predictor: Predictor, images: Sequence[Path | bytes]) -> list[Embedding | InputError]:
    files = [_read(image) for image in images]
    outcomes = iter(predictor.embed([file for file in files if isinstance(file, bytes)]))
    return [next(outcomes) if isinstance(file, bytes) else file for file in files]


def _read(image: Path | bytes) -> bytes | InputError:
    try:
        return image if isinstance(image, bytes) else image.read_bytes()
    except OSError as error:
        return ImageError(f"cannot read the file: {error.strerror}")
