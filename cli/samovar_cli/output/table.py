"""Answers for a person to read. A line is never wrapped or cut, so that it can be searched."""

from collections import Counter
from dataclasses import dataclass
from heapq import nlargest
from typing import TypeAlias

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from samovar_cli.output.terminal import printable
from samovar_model import Classification, Prediction

_STYLES = {"clear": "green", "in doubt": "yellow", "unknown": "magenta", "failed": "red"}
_BAR = 10  # cells
_RIVALS = 3
_VERDICTS = {"sure": "clear", "unsure": "in doubt", "unknown": "unknown"}


@dataclass(frozen=True)
class Failure:
    id: str
    error: str


Row: TypeAlias = Prediction | Failure


class TableWriter:
    def __init__(self, heading: Classification) -> None:
        self._console = Console(soft_wrap=True)
        self._tally = Counter[str]()
        self._id_width = len("Query")
        self._label_width = max(cell_len(printable(x)) for x in ["Label", *heading.labels])

    def write(self, rows: list[Row]) -> None:
        ids = [printable(str(row.id)) for row in rows]
        self._id_width = max(self._id_width, *map(cell_len, ids))
        lines = [] if self._tally else [self._heading()]
        for name, row in zip(ids, rows, strict=True):
            verdict = "failed" if isinstance(row, Failure) else _VERDICTS[row.verdict]
            self._tally[verdict] += 1
            lines.append(_padded(name, self._id_width) + self._describe(row, _STYLES[verdict]))
        self._console.print(*lines, sep="\n")

    def close(self) -> None:
        if self._tally.total() > 1:
            counts = [f"{self._tally[name]:,} {name}" for name in _STYLES if self._tally[name]]
            self._console.print(Text(f"\n{', '.join(counts)}", "dim"))

    def _heading(self) -> Text:
        heading = _padded("Query", self._id_width) + _padded("Label", self._label_width)
        return Text.assemble(heading, "Confidence", style="bold")

    def _describe(self, row: Row, style: str) -> Text:
        if isinstance(row, Failure):
            return Text(f"error: {printable(row.error)}", style)
        if row.unknown:
            label = _padded("?", self._label_width, style)
            note = f"unknown (novelty {row.novelty:.2f}); closest to {printable(row.label)}"
            return label + Text(note, style)
        filled = round(_BAR * row.confidence)
        return Text.assemble(
            _padded(printable(row.label), self._label_width, "bold"),
            ("█" * filled, style),
            ("░" * (_BAR - filled), "dim"),
            f" {row.confidence:4.0%} ",
            (f"±{100 * row.std[row.label]:.0f}", "dim"),
            (_rivals(row), style),
        )


def _rivals(row: Prediction) -> str:
    """The other candidates; or the runner-up, which they may leave out, if there is doubt."""
    others = row.candidates[1:]
    if not others and row.verdict == "unsure":
        others = nlargest(1, row.probabilities.keys() - {row.label}, row.probabilities.__getitem__)
    rivals = [f"{printable(label)} {row.probabilities[label]:.0%}" for label in others]
    if len(rivals) > _RIVALS:
        rivals[_RIVALS:] = [f"{len(rivals) - _RIVALS} more"]
    return f"  or {', '.join(rivals)}" if rivals else ""


def _padded(text: str, width: int, style: str = "") -> Text:
    return Text.assemble((text, style), " " * (width - cell_len(text) + 2))
