"""What this machine can run, and ONNX Runtime sessions on it."""

import ctypes
import io
import math
import os
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator

from samovar_model.errors import InferenceError, ModelError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as the library loads
import onnxruntime as ort


def _known_device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", name):
        raise ValueError("choose auto, cpu, cuda or cuda:N")
    return name


Session: TypeAlias = ort.InferenceSession
Device: TypeAlias = Annotated[str, AfterValidator(_known_device)]
Arithmetic: TypeAlias = Literal["auto", "float32", "int8"]  # what a user asks for
Precision: TypeAlias = Literal["float32", "float16", "int8", "int8-reduced"]


class Provider(NamedTuple):
    name: str
    gpu: int = 0

    @property
    def options(self) -> dict[str, int]:
        """Left alone, CUDA would round float32 products to TF32's ten bits."""
        return {"device_id": self.gpu, "use_tf32": 0} if self.name == CUDA.name else {}


CPU, CUDA = Provider("CPUExecutionProvider"), Provider("CUDAExecutionProvider")
CUDA_ADVICE = "The `gpu` extra installs CUDA's libraries and cuDNN."

# A graph of one node, to ask the runtime about this machine. It is kept in a file because
# importing `onnx` to write it would slow every start; tests/fixtures/make.py holds its source.
PROBE = Path(__file__).with_name("probe.onnx")


def open_session(graph: Path, provider: Provider, threads: int = 1) -> Session:
    """By default it computes on its caller's thread, since the embedder shares out the cores."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    # Enough to stay awake between two operators. Longer would keep cores from other work.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "50")
    try:
        return Session(graph, options, [provider.name], [provider.options], enable_fallback=False)
    except Exception as error:  # the runtime's errors share no base class
        message = f"ONNX Runtime cannot load {graph.name} on {provider.name}: {error}"
        raise ModelError(message) from error


def run(session: Session, **inputs: NDArray[Any]) -> NDArray[Any]:
    try:
        features: NDArray[Any] = session.run(None, inputs)[0]
    except Exception as error:
        raise InferenceError(f"The backbone failed: {error}") from error
    if not np.isfinite(features).all():
        raise InferenceError("The backbone gave features that are not finite.")
    return features


def choose(device: Device, arithmetic: Arithmetic) -> tuple[Provider, Precision]:
    """The provider and the precision for a graph that we build ourselves."""
    if arithmetic == "int8":
        if device.startswith("cuda"):
            raise ModelError("int8 runs on the CPU only; on CUDA, choose auto or float32.")
        return CPU, integer_precision()
    provider = choose_provider(device)
    return provider, fastest_precision(provider) if arithmetic == "auto" else "float32"


def choose_provider(device: Device) -> Provider:
    if device == "cpu":
        return CPU
    cuda = CUDA._replace(gpu=int(device.partition(":")[2] or 0))
    obstacle = _cuda_obstacle(cuda)
    if obstacle and device != "auto":
        raise cuda_refusal(obstacle)
    return CPU if obstacle else cuda


def cuda_refusal(obstacle: str) -> ModelError:
    return ModelError(f"CUDA cannot be used: {obstacle}", code="cuda_unavailable")


def _cuda_obstacle(cuda: Provider) -> str | None:
    """Why CUDA will not work. The runtime lists it, and falls back silently, even if it cannot."""
    if cuda.name not in ort.get_available_providers():
        return "this build of ONNX Runtime has no CUDA provider."
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError as error:
        return f"no NVIDIA driver was found ({error})."
    with redirect_stdout(io.StringIO()):  # it prints its failures, where CSV or JSON may be going
        ort.preload_dlls()
    try:
        if cuda.name in open_session(PROBE, cuda).get_providers():
            return None
    except ModelError as error:
        return str(error)
    return f"its libraries did not load. {CUDA_ADVICE}"


def fastest_precision(provider: Provider) -> Precision:
    if provider.name == CUDA.name:
        return "float16"
    precision = integer_precision()
    simd = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    # Without VNNI, integers gain on AVX2's floats but only draw level with AVX-512's.
    if precision == "int8-reduced" and {"X86_V4", "AVX512_SKX"}.intersection(simd):
        return "float32"
    return precision


def integer_precision() -> Precision:
    """x86 without VNNI sums pairs of products in 16 bits, so its weights must keep to 7 bits."""
    largest = {"a": np.full((1, 64), 255, np.uint8), "b": np.full((64, 1), 127, np.int8)}
    (product,) = open_session(PROBE, CPU).run(None, largest)
    return "int8" if product.item() == 64 * 255 * 127 else "int8-reduced"


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores we may run on, capped by a container's CPU quota (cgroup v2 or v1)."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    files = [cgroup / "cpu.max", cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us"]
    match [word for file in files if file.exists() for word in file.read_text().split()]:
        case [quota, period] if quota.isdigit():
            return min(cores, math.ceil(int(quota) / int(period)))
    return cores
