"""COCO's JSON: https://cocodataset.org/#format-data"""

from typing import Any

from samovar_datasets import names
from samovar_datasets.tables.rows import Row, Table, as_shares, malformed
from samovar_datasets.values import DatasetError, Item


def table(content: Any, file: Item) -> Table:
    try:
        return Table(file, _rows(content, file.file), file.file, may_lack_labels=True)
    except DatasetError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        lacking = f"; {error} is missing" if isinstance(error, KeyError) else ""
        expected = "expected COCO's images, annotations and categories, or a list of rows"
        raise malformed(file.file, expected + lacking) from error


def _name(category: Any) -> str:
    return "" if category["name"] is None else names.as_label(str(category["name"]).strip())


def _rows(content: Any, file: str) -> list[Row]:
    """One for each annotation, and one with no label for each image that has none."""
    images = {image["id"]: image for image in content["images"]}
    labels = {each["id"]: _name(each) for each in content.get("categories", [])}
    if len(images) < len(content["images"]):
        raise malformed(file, "two images have one id")
    rows, bare = [], dict(images)
    for number, annotation in enumerate(content.get("annotations", []), 1):
        place = f"{file}, annotation {annotation.get('id', number)}"
        for key, known in ("image_id", images), ("category_id", labels):
            if annotation[key] not in known:
                raise malformed(place, f"its {key}, {annotation[key]!r}, is not listed")
        if annotation.get("iscrowd"):  # a region of many objects is no example of one
            continue
        image, box = images[annotation["image_id"]], None
        if annotation.get("bbox"):
            x, y, width, height = map(float, annotation["bbox"])
            size = float(image["width"]), float(image["height"])
            box = as_shares((x, y, x + width, y + height), size, place)
        if not (label := labels[annotation["category_id"]]):
            raise DatasetError(f"{place}: its category has no name", "missing_label")
        rows.append(Row(place, str(image["file_name"]), label, box))
        bare.pop(annotation["image_id"], None)
    return rows + [
        Row(f"{file}, image {id_}", str(i["file_name"]), None) for id_, i in bare.items()
    ]
