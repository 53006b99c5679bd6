"""Messages and progress bars, on standard error and from the first process only."""

import os
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")

_console = Console(stderr=True, soft_wrap=True, quiet=os.environ.get("RANK", "0") != "0")


def say(message: str) -> None:
    _console.out(message, highlight=False)


def track(items: Iterable[T], title: str, total: int, *, done: int = 0) -> Iterator[T]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    hidden = not _console.is_terminal
    with Progress(*columns, console=_console, transient=True, disable=hidden) as progress:
        task = progress.add_task(title, total=total, completed=done)
        for item in items:
            yield item
            progress.advance(task)
