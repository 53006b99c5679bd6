"""Tables of images and their labels: CSV, JSON Lines and COCO's JSON."""

from samovar_datasets.tables.discovery import Discovery, discover
from samovar_datasets.tables.files import is_table, open_table
from samovar_datasets.tables.locator import Locator
from samovar_datasets.tables.rows import Row, Table, malformed

__all__ = [
    "Discovery",
    "Locator",
    "Row",
    "Table",
    "discover",
    "is_table",
    "malformed",
    "open_table",
]
