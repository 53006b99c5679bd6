"""Boxes in a table's columns."""

import re
from collections.abc import Mapping
from typing import Any

from samovar_datasets.tables.records import Record
from samovar_datasets.tables.rows import as_shares, malformed
from samovar_datasets.values import Box

_EDGES = (
    ("left", "top", "right", "bottom"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("box",),
)
_CORNER_AND_SIZE = (
    ("x", "y", "w", "h"),
    ("x", "y", "width", "height"),
    ("left", "top", "width", "height"),
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"),
    ("xywh",),
)
_IMAGE_SIZES = (("imagewidth", "imageheight"), ("imgwidth", "imgheight"), ("width", "height"))
_PART_OF_A_BOX = re.compile(r"b?box.*|[xy](min|max|cent(er|re)|[012])|(roi|c)[xy]\d?|left|top")
_EXPECTED = (
    "expected the columns left, top, right and bottom, as shares from 0 to 1, "
    "or in pixels beside image_width and image_height"
)


class BoxColumns:
    def __init__(self, columns: Mapping[str, str], file: str) -> None:
        """`columns` maps each column's plain name to the table's own."""
        box = next((c for c in _EDGES + _CORNER_AND_SIZE if {*c} <= columns.keys()), ())
        size = next((c for c in _IMAGE_SIZES if {*c} <= columns.keys() - {*box}), ())
        if not box and (stray := next(filter(_PART_OF_A_BOX.fullmatch, columns), None)):
            raise malformed(file, f"the column {columns[stray]!r} is no known box; {_EXPECTED}")
        self._has_size = box in _CORNER_AND_SIZE
        self._box = [columns[name] for name in box]
        self._size = [columns[name] for name in size]
        self.columns = self._box + self._size

    def read(self, record: Record) -> Box | None:
        edges = _numbers(record, self._box)
        if not edges:
            return None
        if len(edges) != 4:
            raise malformed(record.place, f"a box has 4 numbers, and this one has {len(edges)}")
        in_shares = max(edges) < 2
        if self._has_size:
            if in_shares:
                fault = f"x and y could be the box's corner or its centre; {_EXPECTED}"
                raise malformed(record.place, fault)
            edges[2:] = edges[0] + edges[2], edges[1] + edges[3]
        size = [1.0, 1.0] if in_shares else _numbers(record, self._size)
        if len(size) != 2:
            fault = f"the box is in pixels, and the image's size is not given; {_EXPECTED}"
            raise malformed(record.place, fault)
        return as_shares(edges, size, record.place)


def _numbers(record: Record, columns: list[str]) -> list[float]:
    cells: Any = [record.cells.get(column) for column in columns]
    if len(cells) == 1:  # a whole box: a list, or one written out
        whole = cells[0]
        cells = whole if isinstance(whole, list) else re.split(r"[][(),;\s]+", str(whole or ""))
    return [_number(str(cell), record.place) for cell in cells if cell not in (None, "")]


def _number(text: str, place: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise malformed(place, f"the comma in {text} could mark thousands or decimals")
    digits = text.replace(",", ".").removesuffix("%")
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", digits[:100]) or digits[100:]:
        raise malformed(place, f"{text[:40]!r} is not a number, as a box needs")
    return float(digits) / (100 if text.endswith("%") else 1)
