"""Fetch a backbone's weights once, and keep the graph built from them in the user's cache."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from safetensors.numpy import load_file

from samovar_model.errors import ModelError
from samovar_model.heads.base import Floats


def cached_graph(fingerprint: str, build: Callable[[], bytes]) -> Path:
    """The graph's file. It is named after its checksum, and appears only once it is whole."""
    folder = user_cache_path("samovar") / "backbones" / fingerprint
    try:
        graph = next(folder.glob("*.onnx"), None) or _keep(build, folder)
        intact = sha256(graph) == graph.stem
    except OSError as error:
        raise ModelError(f"The model cache in {folder} cannot be used: {error}") from error
    if not intact:
        raise ModelError(f"{graph} is damaged. Delete it and start again.", code="damaged_model")
    return graph


def _keep(build: Callable[[], bytes], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):  # replicas may start together
        if built := next(folder.glob("*.onnx"), None):
            return built
        partial = folder / "partial"
        partial.write_bytes(build())
        return partial.replace(folder / f"{sha256(partial)}.onnx")


def download_weights(repository: str, revision: str, checksum: str) -> dict[str, Floats]:
    from huggingface_hub import hf_hub_download  # here, since only the first start needs it

    try:
        path = Path(hf_hub_download(repository, "model.safetensors", revision=revision))
    except Exception as error:  # the hub lets its HTTP library's errors through
        raise ModelError(
            f"{repository} could not be downloaded from Hugging Face "
            f"({type(error).__name__}). Check the connection and the free disk space, and start "
            "again. HF_ENDPOINT selects a mirror; docs/models.md covers machines with no network.",
            code="download_failed",
        ) from error
    if sha256(path) != checksum:
        raise ModelError(
            f"{path.resolve()} is damaged. Delete it and start again.", code="damaged_model"
        )
    return load_file(path)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
