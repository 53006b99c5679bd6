"""Fetch DINOv2's weights once, and keep the graph built from them in the user's cache."""

from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from samovar_model.bundle import Dinov2, sha256
from samovar_model.errors import ModelError
from samovar_model.runtime import Precision


def cached_graph(spec: Dinov2, image_size: int, precision: Precision, fingerprint: str) -> Path:
    """The graph's file. It is named after its checksum, and appears only once it is whole."""
    folder = user_cache_path("samovar") / "backbones" / fingerprint
    try:
        graph = next(folder.glob("*.onnx"), None) or _build(spec, image_size, precision, folder)
        intact = sha256(graph) == graph.stem
    except OSError as error:
        raise ModelError(f"The model cache in {folder} cannot be used: {error}") from error
    if not intact:
        raise ModelError(f"{graph} is damaged. Delete it and start again.", code="damaged_model")
    return graph


def _build(spec: Dinov2, image_size: int, precision: Precision, folder: Path) -> Path:
    # Imported here because only the first start needs them.
    from safetensors.numpy import load_file

    from samovar_model.dinov2 import Builder

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):  # replicas may start together
        if built := next(folder.glob("*.onnx"), None):
            return built
        model = Builder(spec, load_file(_download(spec)), precision).build(image_size)
        partial = folder / "partial"
        partial.write_bytes(model.SerializeToString())
        return partial.replace(folder / f"{sha256(partial)}.onnx")


def _download(spec: Dinov2) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        path = Path(hf_hub_download(spec.repository, "model.safetensors", revision=spec.revision))
    except Exception as error:  # the hub lets its HTTP library's errors through
        raise ModelError(
            f"{spec.repository} could not be downloaded from Hugging Face "
            f"({type(error).__name__}). Check the connection and the free disk space, and start "
            "again. HF_ENDPOINT selects a mirror; docs/models.md covers machines with no network.",
            code="download_failed",
        ) from error
    if sha256(path) != spec.sha256:
        raise ModelError(
            f"{path.resolve()} is damaged. Delete it and start again.", code="damaged_model"
        )
    return path
