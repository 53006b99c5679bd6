"""What this machine can run, and ONNX Runtime sessions on it."""

import ctypes
import math
import os
import sys
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from samovar_model.errors import ModelError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as the library loads
import onnxruntime as ort

Session: TypeAlias = ort.InferenceSession
Device: TypeAlias = Literal["auto", "cpu", "cuda"]
Arithmetic: TypeAlias = Literal["auto", "float32", "int8"]  # what a user asks for
Precision: TypeAlias = Literal["float32", "float16", "int8", "int8-reduced"]

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

# A graph of one node, to ask the runtime about this machine. It is kept in a file because
# importing `onnx` to write it would slow every start; tests/fixtures/make.py holds its source.
PROBE = Path(__file__).with_name("probe.onnx")


def open_session(graph: Path, provider: str) -> Session:
    """A session that computes on its caller's thread, since the embedder shares out the cores."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        return Session(graph, options, [provider], enable_fallback=False)
    except Exception as error:  # the runtime's errors share no base class
        raise ModelError(f"ONNX Runtime cannot load {graph.name} on {provider}: {error}") from error


def choose(device: Device, arithmetic: Arithmetic) -> tuple[str, Precision]:
    """The provider and the precision for a graph that we build ourselves."""
    if arithmetic == "int8":
        if device == "cuda":
            raise ModelError("int8 runs on the CPU only; on CUDA, choose auto or float32.")
        return CPU, integer_precision()
    provider = choose_provider(device)
    return provider, fastest_precision(provider) if arithmetic == "auto" else "float32"


def choose_provider(device: Device) -> str:
    if device == "cpu":
        return CPU
    obstacle = _cuda_obstacle()
    if obstacle and device == "cuda":
        raise ModelError(f"CUDA cannot be used: {obstacle}", code="cuda_unavailable")
    return CPU if obstacle else CUDA


def _cuda_obstacle() -> str | None:
    """Why CUDA will not work. The runtime lists it, and falls back silently, even if it cannot."""
    if CUDA not in ort.get_available_providers():
        return "this build of ONNX Runtime has no CUDA provider."
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError as error:
        return f"no NVIDIA driver was found ({error})."
    ort.preload_dlls()
    try:
        if CUDA in open_session(PROBE, CUDA).get_providers():
            return None
    except ModelError as error:
        return str(error)
    return "its libraries did not load. The `gpu` extra installs them."


def fastest_precision(provider: str) -> Precision:
    if provider == CUDA:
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
