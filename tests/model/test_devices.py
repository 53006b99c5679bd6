"""The choice of CUDA, as far as it can be held with no GPU."""

import ctypes

import pytest

from samovar_model import InputError, ModelError, Predictor
from samovar_model.backbones import Backbone, OnnxFile, runtime
from samovar_model.errors import InferenceError

without_cuda = pytest.mark.skipif(
    runtime.choose_provider("auto") == runtime.CUDA, reason="CUDA works here"
)


class WithoutCudnn(Backbone):
    """As ONNX Runtime behaves then: the session opens on CUDA, and its first run fails."""

    provider = runtime.CUDA.name

    def embed(self, pixels):
        raise InferenceError("The backbone failed: libcudnn.so.9 cannot be opened.")


class OnHalfInstalledCuda(OnnxFile):
    def load(self, folder, image_size, device, *rest):
        on_cpu = super().load(folder, image_size, "cpu", *rest)
        return on_cpu if device == "cpu" else WithoutCudnn(**vars(on_cpu))


def test_cuda_that_cannot_run_an_image_is_refused_only_when_asked_for(tiny_model):
    spec = OnHalfInstalledCuda(task_conditioned=False)
    assert spec.open(tiny_model, 16, "auto", "auto").provider == runtime.CPU.name
    with pytest.raises(ModelError, match=r"CUDA cannot be used: .*libcudnn.*`gpu` extra"):
        spec.open(tiny_model, 16, "cuda:1", "auto")


@without_cuda
def test_a_driver_without_libraries_prints_nothing(monkeypatch, capfd):
    def load_only_the_driver(name):
        if name not in ("libcuda.so.1", "nvcuda.dll"):
            raise OSError(f"{name} is not installed")

    monkeypatch.setattr(ctypes, "CDLL", load_only_the_driver)
    assert runtime.choose_provider("auto") == runtime.CPU
    assert capfd.readouterr().out == ""


def test_the_runtime_is_given_the_gpus_number_and_no_tf32(monkeypatch):
    opened = []
    monkeypatch.setattr(runtime, "_cuda_obstacle", lambda _: None)
    monkeypatch.setattr(runtime, "Session", lambda *args, **_: opened.append(args[2:]))
    provider, precision = runtime.choose("cuda:3", "float32")
    runtime.open_session(runtime.PROBE, provider)
    assert precision == "float32"
    assert opened == [(["CUDAExecutionProvider"], [{"device_id": 3, "use_tf32": 0}])]


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cpu:0"])
def test_a_mistaken_device_is_named(tiny_model, device):
    with pytest.raises(InputError, match=r"device: .*auto, cpu, cuda or cuda:N"):
        Predictor(tiny_model, device=device)
