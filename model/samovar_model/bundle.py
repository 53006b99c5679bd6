"""The folder that training writes and serving reads. Nothing in it is ever unpickled."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator

from samovar_model.errors import ModelError, first_cause
from samovar_model.heads import AnyHead
from samovar_model.heads.base import Floats

FORMAT_VERSION = 1
MANIFEST, HEAD_FILE, BACKBONE_FILE = "model.json", "head.safetensors", "backbone.onnx"
SHIPPED = Path(__file__).with_name("shipped")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class View(Record):
    """A summary of one layer's tokens. An image's features are its views, end to end."""

    layer: int = Field(ge=1, le=12)
    pool: Literal[
        "class",  # the class token
        "read",  # what the class token's attention gathered
        "attended",  # the patches, weighted by the last layer's attention
        "centre",  # the patches, weighted towards the middle of the image
        "spread",  # each channel's standard deviation over the patches
    ]

    @model_validator(mode="after")
    def _is_computed(self) -> Self:
        if self.layer == 12 and self.pool not in ("class", "read"):
            raise ValueError("the last layer computes only the class token")
        return self


class Dinov2(Record):
    """A frozen backbone, fetched from Hugging Face on first use."""

    kind: Literal["dinov2"] = "dinov2"
    repository: str
    revision: str
    sha256: str  # of its model.safetensors
    float_mlps: tuple[int, ...]  # layers whose outlying activations do not survive 8 bits
    views: tuple[View, ...]


class OnnxFile(Record):
    """A backbone in the bundle: uint8 `pixels` (B, H, W, 3) to `features` (B, D).

    With TEN it also takes `task` (D,) and `film`, a scalar that is 0 in the first pass, else 1.
    """

    kind: Literal["onnx"] = "onnx"
    task_conditioned: bool


class Manifest(Record):
    name: str
    license: str
    image_size: int = Field(gt=0)  # the whole image is resized to a square of this side
    backbone: Annotated[Dinov2 | OnnxFile, Field(discriminator="kind")]
    head: AnyHead
    training: dict[str, JsonValue]  # how it was made, for people to read


@dataclass(frozen=True, eq=False)
class Bundle:
    manifest: Manifest
    params: dict[str, Floats]
    folder: Path
    checksums: dict[str, str]

    @classmethod
    def load(cls, model: str | Path) -> "Bundle":
        """Open a shipped model by its name, or any bundle by its folder."""
        shipped = {folder.name: folder for folder in sorted(SHIPPED.iterdir())}
        folder = shipped.get(model, Path(model)) if isinstance(model, str) else model
        if not (folder / MANIFEST).is_file():
            raise ModelError(
                f"'{model}' is neither a shipped model ({', '.join(shipped)}) "
                f"nor a folder that holds a {MANIFEST}.",
                code="model_not_found",
            )
        manifest, checksums = _read_manifest(folder / MANIFEST)
        for name in [HEAD_FILE] + [BACKBONE_FILE] * isinstance(manifest.backbone, OnnxFile):
            if not (folder / name).is_file() or sha256(folder / name) != checksums.get(name):
                raise ModelError(f"{folder / name} is missing or damaged.", code="damaged_model")
        return cls(manifest, safetensors.numpy.load_file(folder / HEAD_FILE), folder, checksums)


def save_bundle(
    folder: Path, manifest: Manifest, params: dict[str, Floats], graph: bytes | None = None
) -> None:
    """Write a bundle; `graph` is the backbone, where the manifest says that it is a file."""
    files = {HEAD_FILE: safetensors.numpy.save(params)} | ({BACKBONE_FILE: graph} if graph else {})
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    record = {
        "format_version": FORMAT_VERSION,
        **manifest.model_dump(mode="json"),
        "checksums": {name: sha256(folder / name) for name in files},
    }
    (folder / MANIFEST).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_manifest(path: Path) -> tuple[Manifest, dict[str, str]]:
    try:
        record = dict(json.loads(path.read_bytes()))
        if (version := record.pop("format_version")) != FORMAT_VERSION:
            raise ModelError(
                f"{path} has format version {version}, and this release of Samovar reads "
                f"version {FORMAT_VERSION}. Upgrade Samovar.",
                code="newer_model",
            )
        checksums = dict(record.pop("checksums"))
        return Manifest.model_validate(record), checksums
    except ValidationError as error:
        raise ModelError(
            f"{path} is damaged: {first_cause(error)}", code="damaged_model"
        ) from error
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise ModelError(f"{path} is damaged: {error!r}", code="damaged_model") from error
