"""Find, answer and print queries a batch at a time, so that memory does not grow with them."""

import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NoReturn

from samovar_datasets import DatasetError, Item, Queries, as_text

from samovar_cli.answering import Answer, Answers
from samovar_cli.output.table import Failure, Row
from samovar_cli.output.terminal import progress, warn
from samovar_cli.output.writers import WRITERS

_FILES_IN_A_WARNING = 6


def stream(answer: Answer, queries: list[Path], output: str, batch_size: int = 128) -> None:
    """Print a row for each query. If any could not be answered, exit with status 1 at the end."""
    heading = answer([]).reply
    for warning in heading.warnings:
        files = warning.files or warning.pointers
        more = len(files) - _FILES_IN_A_WARNING
        warn(warning.message, *files[:_FILES_IN_A_WARNING], *[f"and {more} more"] * (more > 0))
    bar = progress("Classifying", sum(1 for _ in find(queries)) if sys.stderr.isatty() else None)
    items, total, failed = find(queries), 0, 0
    with closing(WRITERS[output](heading)) as writer:
        while batch := list(islice(items, batch_size)):
            with bar:  # it leaves the screen while rows are printed
                answers = answer(batch)
            bar.advance(bar.task_ids[0], len(batch))
            writer.write(_rows(batch, answers))
            sys.stdout.flush()
            total, failed = total + len(batch), failed + len(answers.failures)
    if failed:
        raise SystemExit(f"Error: {failed:,} of {total:,} queries failed; their rows say why")


def find(paths: list[Path]) -> Iterator[Item]:
    """The queries. An argument that gives none stands for itself, and fails when it is read."""
    for path in paths:
        items = iter(Queries([path]))
        try:
            if not (first := next(items, None)):
                raise DatasetError(f"the {'folder' if path.is_dir() else 'file'} has no images", "")
            yield first
            yield from items
        except DatasetError as error:
            yield Item(as_text(path), path.name, path, read=partial(_fail, error))


def _fail(error: DatasetError) -> NoReturn:
    raise error


def _rows(batch: list[Item], answers: Answers) -> list[Row]:
    predictions, failures = iter(answers.reply.predictions), answers.failures
    return [
        Failure(query.file, failures[index]) if index in failures else next(predictions)
        for index, query in enumerate(batch)
    ]
