"""Answers from a running service."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from samovar_cli.answers.source import Failure, Row, Source
from samovar_cli.answers.support_set import Example, by_pointer
from samovar_cli.output.terminal import progress
from samovar_client import Classification, InputError, SamovarClient
from samovar_client.inputs import Reader
from samovar_model.results import Options

_BATCH_SIZE = 128


@contextmanager
def episode(url: str, examples: list[Example], options: Options) -> Iterator[Source]:
    with SamovarClient(url) as client:
        with progress("Reading the examples"):
            info = client.info()
            reader = Reader(info.model.image_size, 0, info.limits.max_pixels)
            support = [  # read and shrunk once, for every batch
                (
                    example.label,
                    replace(reader.read(example.image, "support", i), file=example.file),
                )
                for i, example in enumerate(examples)
            ]
            source = _source(partial(client.classify, support), by_pointer(examples), options)
        yield source


@contextmanager
def saved(url: str, name: str, options: Options) -> Iterator[Source]:
    with SamovarClient(url) as client:
        yield _source(client.classifier(name).classify, {}, options)


def _source(
    classify: Callable[..., Classification], files: dict[str, str], options: Options
) -> Source:
    def answer(paths: list[Path]) -> list[Row]:
        errors: list[InputError] = []
        result = classify(paths, on_error=errors.append, **dict(options))
        return [*result.predictions, *(Failure(error.file, error.message) for error in errors)]

    return Source(classify([], **dict(options)), files, _BATCH_SIZE, answer)
