"""The paper's three data sets: 100 classes of 600 images each, split by class."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from samovar_datasets import Item, find_images
from samovar_model.errors import InputError

BenchmarkName: TypeAlias = Literal["mini-imagenet", "fc100", "cifar-fs"]
Source: TypeAlias = Item | Path | NDArray[np.uint8]  # an image file, or its pixels (H, W, 3)

N_CLASSES = 100
CLASS_SIZE = 600


@dataclass(frozen=True)
class _HeldOut:
    """The names of the classes that a benchmark keeps from training, which has all the others."""

    validation: str
    test: str


_HELD_OUT: dict[BenchmarkName, _HeldOut] = {
    "mini-imagenet": _HeldOut(  # Ravi and Larochelle, 2017
        validation="""
            n01855672 n02091244 n02114548 n02138441 n02174001 n02950826 n02971356 n02981792
            n03075370 n03417042 n03535780 n03584254 n03770439 n03773504 n03980874 n09256479
        """,
        test="""
            n01930112 n01981276 n02099601 n02110063 n02110341 n02116738 n02129165 n02219486
            n02443484 n02871525 n03127925 n03146219 n03272010 n03544143 n03775546 n04146614
            n04149813 n04418357 n04522168 n07613480
        """,
    ),
    "fc100": _HeldOut(  # Oreshkin et al., 2018
        validation="""
            bear leopard lion tiger wolf camel cattle chimpanzee elephant kangaroo crab lobster
            snail spider worm hamster mouse rabbit shrew squirrel
        """,
        test="""
            beaver dolphin otter seal whale bee beetle butterfly caterpillar cockroach fox
            porcupine possum raccoon skunk baby boy girl man woman
        """,
    ),
    "cifar-fs": _HeldOut(  # Bertinetto et al., 2019
        validation="""
            beaver beetle butterfly camel cattle crab crocodile flatfish lamp maple_tree
            motorcycle otter sea shark television tractor
        """,
        test="""
            baby bed bicycle chimpanzee fox leopard man pickup_truck plain poppy rocket rose
            snail sweet_pepper table telephone wardrobe whale woman worm
        """,
    ),
}


def held_out(name: BenchmarkName) -> tuple[list[str], list[str]]:
    """The validation classes and the test classes."""
    return _HELD_OUT[name].validation.split(), _HELD_OUT[name].test.split()


def find_benchmark(name: BenchmarkName, root: Path) -> dict[str, list[Source]]:
    """All of a benchmark's images by class, checked against its published shape."""
    has_folders = root.exists() and any(find_images(root))
    if has_folders or name == "mini-imagenet":
        classes = _from_folders(root)
    else:
        classes = _from_torchvision(root)
    _check(name, root, classes)
    return dict(sorted(classes.items()))


def _from_folders(root: Path) -> dict[str, list[Source]]:
    """Pool folders of one name, such as train/bee and test/bee: the split is by class alone."""
    classes: dict[str, list[Source]] = defaultdict(list)
    for path in find_images(root):
        synset = re.match(r"n\d{8}", path.name)  # ImageNet's files carry their class
        classes[synset[0] if synset else path.parent.name].append(path)
    return classes


def _from_torchvision(root: Path) -> dict[str, list[Source]]:
    from torchvision.datasets import CIFAR100  # takes seconds to import

    classes: dict[str, list[Source]] = defaultdict(list)
    for train in (True, False):
        try:
            part = CIFAR100(root, train=train, download=True)
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"{root} has no images, and CIFAR-100 could not be downloaded into it: {error}"
            ) from error
        for pixels, target in zip(part.data, part.targets, strict=True):
            classes[part.classes[target]].append(pixels)
    return classes


def _check(name: BenchmarkName, root: Path, classes: Mapping[str, Sized]) -> None:
    validation, test = held_out(name)
    if missing := [label for label in validation + test if label not in classes]:
        raise InputError(f"{root} is not {name}: it lacks the classes {', '.join(missing)}")
    if len(classes) != N_CLASSES:
        raise InputError(f"{root} has {len(classes)} classes, and {name} has {N_CLASSES}")
    for label, images in classes.items():
        if len(images) != CLASS_SIZE:
            raise InputError(
                f"the class {label} in {root} has {len(images)} images, "
                f"and those of {name} have {CLASS_SIZE}"
            )
