"""Make the shipped model `detail`, from `default` and any folders of varied photos.

    python training/make_detail.py IMAGES... model/samovar_model/shipped/detail

Its head is `default`'s. The one thing fitted here is the metric of the middle layer, which damps
whatever changes in a patch when its picture is turned: its place, and the way that it faces.
"""

import argparse
import random
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from PIL import Image

from samovar_model.backbones.patches import METRICS_FILE, Dinov2Patches, PatchBackbone
from samovar_model.bundle import Bundle, Manifest, save_bundle
from samovar_model.images import decode

IMAGE_SIZE, LOOK_SIZE, LAYERS, WIDTH = 434, 140, (9, 12), 384
N_IMAGES, TURNED_SIZE, RIDGE = 48, 448, 0.3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, nargs="+", help="folders of <class>/<image>")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    rng = random.Random(0)
    each = N_IMAGES // len(args.images)
    files = [f for folder in args.images for f in rng.sample(sorted(folder.glob("*/*")), each)]

    default = Bundle.load("default")
    views = default.manifest.backbone.model_dump(exclude={"kind"})
    spec = Dinov2Patches(**views, width=WIDTH, layers=LAYERS, look_size=LOOK_SIZE)
    # A random rotation spreads a few large channels over all, so that one step rounds them well.
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((WIDTH, WIDTH))).Q
    save_metrics(args.out, [rotation, rotation])
    backbone = spec.load(args.out, TURNED_SIZE, "cpu", "auto")
    changes = np.concat([change_on_turning(backbone, file) for file in files])
    save_metrics(args.out, [rotation @ damping(changes), rotation])

    manifest = Manifest(
        name="detail",
        license=default.manifest.license,
        image_size=IMAGE_SIZE,
        backbone=spec,
        head=default.manifest.head,
        training={
            "head": "default's",
            "metrics": {"images": len(files), "folders": [folder.name for folder in args.images]},
        },
    )
    save_bundle(args.out, manifest, default.params)


def change_on_turning(backbone: PatchBackbone, file: Path) -> NDArray[np.float32]:
    """For each patch of the middle layer, (P, D), what a quarter turn of the picture does to it."""
    picture = decode(file.read_bytes(), min_side=TURNED_SIZE)
    square = picture.resize((TURNED_SIZE, TURNED_SIZE), Image.Resampling.BICUBIC)
    before, after = (backbone.patches(square.rotate(angle))[0] for angle in (0, 90))
    return (np.rot90(before).astype(np.float32) - after).reshape(-1, WIDTH)


def damping(changes: NDArray[np.float32]) -> NDArray[np.float64]:
    """The symmetric matrix that whitens them."""
    variances, axes = np.linalg.eigh((changes.T @ changes).astype(np.float64))
    return np.asarray(axes / np.sqrt(variances / variances.mean() + RIDGE) @ axes.T)


def save_metrics(folder: Path, metrics: list[NDArray[np.float64]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    arrays = {"metrics": np.stack(metrics).astype(np.float32)}
    (folder / METRICS_FILE).write_bytes(safetensors.numpy.save(arrays))


if __name__ == "__main__":
    main()
