"""Open a table of any kind."""

from pathlib import Path

from samovar_datasets import names
from samovar_datasets.folders import Disk, Folder, on_disk
from samovar_datasets.tables import coco, columns, records
from samovar_datasets.tables.locator import Locator
from samovar_datasets.tables.rows import SAVE_AS_UTF_8, Table, malformed
from samovar_datasets.values import Item

_NOT_READ = (".xlsx", ".xls", ".parquet")  # told apart only to be refused by name


def is_table(name: str) -> bool:
    return names.suffix(name) in (".csv", ".tsv", ".jsonl", ".json", *_NOT_READ)


def open_table(path: Path, *, labelled: bool) -> tuple[Table, Locator]:
    """A table that the user named. Its rows may lead anywhere on the disk."""
    table = parse(on_disk(path, path.name), labelled=labelled)
    top = path.parent
    if top.resolve().name.lower() == "annotations":  # COCO keeps its images beside this folder
        top = top.parent if top.name else Path("..")
    return table, Locator(Folder(Disk(top)), bases=[path.parent, Path()])


def parse(file: Item, *, labelled: bool = True) -> Table:
    suffix = names.suffix(file.name)
    if suffix in _NOT_READ:
        raise malformed(file.file, f"{suffix} files are not read; save it as CSV UTF-8")
    try:
        text = file.read().decode("utf-8-sig")
    except OSError as error:
        raise malformed(file.file, f"cannot read the file: {error.strerror}") from error
    except UnicodeDecodeError as error:
        how = f"{SAVE_AS_UTF_8}; in Notepad, Save As with the encoding UTF-8"
        raise malformed(file.file, f"it is not in UTF-8, so save it again: {how}") from error

    if suffix == ".jsonl":
        found = records.from_lines(text, file.file)
    elif suffix != ".json":
        found = records.from_csv(text, file.file)
    elif isinstance(content := records.load_json(text, file.file), list):
        found = records.from_list(content, file.file)
    else:
        return coco.table(content, file)
    return columns.table(found, file, labelled=labelled)
