"""Find, answer and print queries a batch at a time, so that memory does not grow with them."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from itertools import islice
from pathlib import Path

import typer

from samovar_cli.answers.source import Failure, Row, Source, id_of
from samovar_cli.output.terminal import progress, warn
from samovar_cli.output.writers import WRITERS
from samovar_model.folders import find_images

_FILES_IN_A_WARNING = 6


def stream(opening: AbstractContextManager[Source], queries: list[Path], output: str) -> None:
    """Print a row for each query. If any could not be answered, exit with status 1 at the end."""
    bar = progress("Classifying", sum(1 for _ in _find(queries)) if sys.stderr.isatty() else None)
    paths, total, failures = _find(queries), 0, 0
    with opening as source:
        _show_warnings(source)
        with closing(WRITERS[output](source)) as writer:
            while batch := list(islice(paths, source.batch_size)):
                with bar:  # it leaves the screen while rows are printed
                    rows = _answer(source, batch)
                bar.advance(bar.task_ids[0], len(rows))
                writer.write(rows)
                sys.stdout.flush()
                total += len(rows)
                failures += sum(isinstance(row, Failure) for row in rows)
    if failures:
        print(
            f"Error: {failures:,} of {total:,} queries failed; their rows say why", file=sys.stderr
        )
        raise typer.Exit(1)


def _find(queries: list[Path]) -> Iterator[Path]:
    """The files to classify; a folder that has none stands for itself, to get its row."""
    for query in queries:
        images = find_images(query) if _is_folder(query) else iter([])
        yield next(images, query)
        yield from images


def _answer(source: Source, batch: list[Path]) -> list[Row]:
    rows = {row.id: row for row in source.answer([path for path in batch if not _is_folder(path)])}
    return [rows.get(name, Failure(name, "the folder has no images")) for name in map(id_of, batch)]


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises where it lacks permission)


def _show_warnings(source: Source) -> None:
    for warning in source.heading.warnings:
        files = [source.files.get(pointer, pointer) for pointer in warning.pointers]
        if len(files) > _FILES_IN_A_WARNING:
            files[_FILES_IN_A_WARNING:] = [f"and {len(files) - _FILES_IN_A_WARNING} more"]
        warn(warning.message, *files)
