"""A split's images as one tensor on the device: pixels, or a frozen backbone's features."""

import hashlib
import io
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from PIL import Image
from platformdirs import user_cache_path
from torch import Tensor

from samovar_model import Embedding, Query
from samovar_model.backbones import BackboneSpec, Device, Embedder, preprocess, usable_cores
from samovar_model.bundle import Bundle
from samovar_model.errors import InputError
from samovar_training.data.benchmarks import Source
from samovar_training.data.splits import Split
from samovar_training.recipe import Recipe
from samovar_training.runs.files import write_atomically
from samovar_training.runs.progress import track


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Images in order of class, and classes in order of domain. C counts the classes."""

    inputs: Tensor  # uint8 pixels (images, H, W, 3) or features (images, D)
    starts: Tensor  # (C,), each class's first image
    sizes: Tensor  # (C,)
    largest: int  # the most images in a class, kept here so that nobody asks a GPU for it
    domains: list[range]  # of classes

    @cached_property
    def directions(self) -> Tensor:
        """Each class's mean feature, at unit length: (C, D)."""
        sums = [features.sum(dim=0) for features in torch.split(self.inputs, self.sizes.tolist())]
        return torch.nn.functional.normalize(torch.stack(sums))

    @classmethod
    def of(cls, inputs: Tensor, sizes_by_domain: Sequence[Sequence[int]]) -> "ImageSet":
        sizes = torch.tensor([size for domain in sizes_by_domain for size in domain])
        bounds = accumulate(map(len, sizes_by_domain), initial=0)
        return cls(
            inputs,
            starts=(sizes.cumsum(0) - sizes).to(inputs.device),
            sizes=sizes.to(inputs.device),
            largest=int(sizes.max()),
            domains=[range(*pair) for pair in pairwise(bounds)],
        )


def load_images(split: Split, recipe: Recipe, device: torch.device) -> ImageSet:
    """Read every image the way that serving will."""
    sources = [source for classes in split for images in classes.values() for source in images]
    if isinstance(recipe.backbone, BackboneSpec):
        where: Device = "cpu" if device.type == "cpu" else "auto"
        folder = Bundle.load(recipe.start_from).folder if recipe.start_from else Path()
        backbone = recipe.backbone.open(folder, recipe.image_size, where, "auto")
        with closing(Embedder(backbone)) as embedder:
            inputs = _read_all(sources, lambda data: _cached_features(embedder, data))
    else:
        inputs = _read_all(sources, lambda data: preprocess(data, recipe.image_size))
    sizes = [[len(images) for images in classes.values()] for classes in split]
    return ImageSet.of(inputs.to(device), sizes)


def _read_all(sources: Sequence[Source], convert: Callable[[bytes], NDArray[Any]]) -> Tensor:
    def read(source: Source) -> Tensor:
        try:
            return torch.tensor(convert(_file(source)))
        except InputError as error:
            raise InputError(f"{source}: {error}", code=error.code) from error

    first = read(sources[0])
    inputs = first.new_empty(len(sources), *first.shape)
    # A thread more than there are cores keeps the embedder's workers fed.
    with ThreadPoolExecutor(usable_cores() + 1) as pool:
        for index, row in enumerate(track(pool.map(read, sources), "Reading", len(sources))):
            inputs[index] = row
    return inputs


def _file(source: Source) -> bytes:
    if isinstance(source, Path):
        return source.read_bytes()
    file = io.BytesIO()
    Image.fromarray(source).save(file, "BMP")
    return file.getvalue()


def _cached_features(embedder: Embedder, data: bytes) -> NDArray[Any]:
    """One file an image, named by content, so that an interrupted extraction loses nothing."""
    digest = hashlib.sha256(data).digest()
    folder = user_cache_path("samovar") / "features" / embedder.backbone.fingerprint
    path = folder / f"{digest.hex()}.npy"
    if path.exists():
        return Embedding.from_bytes(digest, path.read_bytes()).values
    (embedding,) = embedder.embed([Query(data)])
    if isinstance(embedding, InputError):
        raise embedding
    with write_atomically(path) as file:
        file.write(embedding.to_bytes())
    return embedding.values
