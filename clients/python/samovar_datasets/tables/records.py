"""From a table's text to records, each with its place in the file and its cells by column."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from samovar_datasets import names
from samovar_datasets.tables.rows import malformed

# In order of preference, and compared without case, spaces or punctuation.
PATH_COLUMNS = (
    *("filename", "filepath", "path", "imagepath", "imgpath", "file", "imagefile", "imagename"),
    *("image", "img", "photo", "imageid", "id"),
)
_TITLE_ROWS = 30  # the most that may stand above the header


@dataclass(frozen=True)
class Record:
    place: str
    cells: dict[str, Any]


def plain(column: str) -> str:
    return "".join(filter(str.isalnum, column)).casefold()


def from_csv(text: str, file: str) -> list[Record]:
    # A spreadsheet separates by comma, semicolon or tab, as its language decides.
    start, header, delimiter = max(
        ((*_header(text, delimiter), delimiter) for delimiter in ",;\t|"),
        key=lambda found: len(found[1]),
    )
    if not header:
        expected = "expected a column of image paths, such as 'file_name', and one of labels"
        raise malformed(file, expected)
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise malformed(file, f"two columns are called {twice[0]!r}")

    records = []
    try:
        for line, cells in islice(_lines(text, delimiter), start, None):
            place = f"{file}, line {line}"
            if any(cells[len(header) :]):
                fault = f"it has more cells than the header; put quotes around any {delimiter!r}"
                raise malformed(place, fault)
            if cells != header:  # joined files repeat it
                named = zip(header, cells, strict=False)
                records.append(Record(place, {name: cell for name, cell in named if name}))
    except csv.Error as error:
        after = f", after {records[-1].place.removeprefix(f'{file}, ')}" if records else ""
        raise malformed(file + after, "a quote is left open, or stands inside a cell") from error
    return records


def _lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _header(text: str, delimiter: str) -> tuple[int, list[str]]:
    """How many rows stand above the data, and the columns' names."""
    top: list[list[str]] = []
    with suppress(csv.Error):  # as the wrong delimiter gives
        top.extend(cells for _, cells in islice(_lines(text[:2_000_000], delimiter), _TITLE_ROWS))
    first = next((n for n, row in enumerate(top) if any(map(names.is_image, row))), None)
    named = [n for n, row in enumerate(top[:first]) if set(map(plain, row)) & {*PATH_COLUMNS}]
    if named:
        return named[-1] + 1, top[named[-1]]
    if first is None:
        return 0, []
    if first and len(top[first - 1]) == len(top[first]):
        return first, top[first - 1]
    return first, [f"column {number}" for number in range(1, len(top[first]) + 1)]


def from_lines(text: str, file: str) -> list[Record]:
    lines = (
        (f"{file}, line {number}", line) for number, line in enumerate(io.StringIO(text, None), 1)
    )
    return [r for at, line in lines if line.strip() for r in _records(load_json(line, at), at)]


def from_list(content: list[Any], file: str) -> list[Record]:
    return [r for n, row in enumerate(content, 1) for r in _records(row, f"{file}, row {n}")]


def _records(row: Any, place: str) -> list[Record]:
    """One, or one for each of Hugging Face's `objects`, whose boxes are as COCO's."""
    if not isinstance(row, dict):
        raise malformed(place, 'expected an object, such as {"file_name": "a.jpg", "label": "cat"}')
    match row.pop("objects", None):
        case {"bbox": list(boxes), **rest} if boxes:
            labels = next((rest[k] for k in ("category", "categories", "label") if k in rest), None)
            if not isinstance(labels, list) or len(labels) != len(boxes):
                raise malformed(place, "`objects` needs one `category` for each `bbox`")
            pairs = zip(labels, boxes, strict=True)
            return [Record(place, row | {"label": label, "xywh": box}) for label, box in pairs]
    return [Record(place, row)]


def load_json(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise malformed(place, f"it is not valid JSON: {error}") from error
