"""The examples in a folder of class folders, or in a zip of one."""

from dataclasses import dataclass
from pathlib import Path

from samovar_cli.answers.source import id_of
from samovar_cli.output.terminal import warn
from samovar_model import InputError
from samovar_model.folders import class_folders


@dataclass(frozen=True)
class Example:
    label: str
    file: str
    image: Path | bytes


def read(path: Path) -> list[Example]:
    if path.is_file():
        return _read_zip(path)
    examples = []
    for label, images in class_folders(path).items():
        if not images:
            warn(f"the class {label!r} has no images, so it is left out")
        examples += [Example(label, id_of(image), image) for image in images]
    return examples


def by_pointer(examples: list[Example]) -> dict[str, str]:
    return {f"/support/{index}": example.file for index, example in enumerate(examples)}


def _read_zip(path: Path) -> list[Example]:
    from samovar_server.classifiers import archive
    from samovar_server.settings import Limits

    try:
        with path.open("rb") as file:
            members = archive.read(file, Limits())
    except InputError as error:
        raise InputError(f"{path} is not a folder of class folders; as a zip: {error}") from error
    return [Example(m.label, f"{id_of(path)}/{m.path}", m.image) for m in members]
