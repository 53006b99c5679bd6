"""Import a timm model as a bundle."""

import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import timm
import torch

from samovar_model.errors import InputError, ModelError
from samovar_model.interchange import Preprocessing, import_backbone


def import_timm(name: str, out: Path, given: Preprocessing, *, note: Callable[[str], None]) -> None:
    """Its features before the classifier, with its own preprocessing unless another is given."""
    if not timm.is_model(name):
        raise InputError(f"timm has no model called {name!r}; one that it has is resnet18.a1_in1k")
    try:
        model = timm.create_model(name, pretrained=True, num_classes=0, exportable=True).eval()
    except Exception as error:  # timm and the hub let their own libraries' errors through
        raise ModelError(
            f"timm/{name} could not be loaded: {error}", code="download_failed"
        ) from error
    config = cast(dict[str, Any], model.pretrained_cfg)
    size = given.image_size or config["input_size"][-1]
    if config.get("fixed_input_size") and size != config["input_size"][-1]:
        raise InputError(f"timm/{name} takes images of {config['input_size'][-1]} px only")
    used = Preprocessing(
        image_size=size, mean=given.mean or config["mean"], std=given.std or config["std"]
    )
    # The tracing exporter is deprecated, but needs only onnx; its successor needs onnxscript too.
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            (torch.zeros(1, 3, size, size),),
            file := Path(folder) / "model.onnx",
            input_names=["images"],
            dynamic_axes={"images": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )
        license = config.get("license") or "unspecified"
        import_backbone(file, out, used, name=name, license=license, note=note)
