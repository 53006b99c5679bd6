"""DINOv2 (Oquab et al., 2023) as an ONNX graph, put together from its published weights.

Shapes: B images, T tokens (the class token, then the patches), D channels.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from samovar_model.bundle import Dinov2
from samovar_model.graph import Graph
from samovar_model.runtime import Precision

Matrix = NDArray[np.floating[Any]]

PATCH, HEAD_WIDTH, LAYERS, EPSILON = 14, 64, 12, 1e-6
PIXEL_MEAN, PIXEL_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True, eq=False)
class Linear:
    weight: Matrix  # (in, out)
    bias: Matrix  # (out,)

    def after(self, scale: Matrix, shift: Matrix) -> "Linear":
        """This layer with `x · scale + shift` folded in before it."""
        return Linear(self.weight * scale[:, None], self.bias + shift @ self.weight)

    def times(self, scale: Matrix) -> "Linear":
        return Linear(self.weight * scale, self.bias * scale)


def resample(grid: Matrix, side: int) -> Matrix:
    """Resize position embeddings (M·M, D) to (side·side, D), by torch's bicubic rule."""
    source = math.isqrt(len(grid))
    centres = (np.arange(side) + 0.5) * source / side - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)  # (side, 4)
    d = np.abs(centres[:, None] - taps)
    kernel = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    pick = np.eye(source)[taps.clip(0, source - 1).astype(int)]  # (side, 4, M)
    mix = np.einsum("st,stm->sm", kernel, pick)
    return np.kron(mix, mix) @ grid


class Builder:
    def __init__(self, spec: Dinov2, weights: Mapping[str, Matrix], precision: Precision) -> None:
        self.spec, self.weights, self.precision = spec, weights, precision
        self.dtype = np.dtype(np.float16 if precision == "float16" else np.float32)
        self.op = Graph()

    def build(self, image_size: int) -> onnx.ModelProto:
        tokens = self.embed(image_size // PATCH)
        views = []
        for layer in range(LAYERS):
            tokens = self.block(tokens, f"encoder.layer.{layer}", last=layer == LAYERS - 1)
            views += [self.pool(tokens, v.pool) for v in self.spec.views if v.layer == layer + 1]
        features = self.op("Concat", *views, axis=1)
        return self.op.model(features, image_size=image_size)

    def embed(self, side: int) -> str:
        """Pixels (B, H, W, 3) to tokens (B, T, D)."""
        op, w = self.op, self.weights
        x = op("Reshape", "pixels", [0, side, PATCH, side, PATCH * 3])
        x = op("Reshape", op("Transpose", x, perm=[0, 1, 3, 2, 4]), [0, side * side, -1])
        x = op("Cast", x, to=onnx.helper.np_dtype_to_tensor_dtype(self.dtype))
        # Centred first: folded into the bias, the mean would cancel away float16's digits.
        x = op("Sub", x, 255 * np.tile(PIXEL_MEAN, PATCH**2).astype(self.dtype))
        kernel = w["embeddings.patch_embeddings.projection.weight"]  # (D, 3, 14, 14)
        x = op("Div", x, 255 * np.tile(PIXEL_STD, PATCH**2).astype(self.dtype))
        projection = Linear(
            kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)),
            w["embeddings.patch_embeddings.projection.bias"],
        )
        x = op("Pad", self.dense(x, projection, exact=True), [0, 1, 0, 0, 0, 0])
        position = w["embeddings.position_embeddings"][0]
        offsets = [w["embeddings.cls_token"][0] + position[:1], resample(position[1:], side)]
        return op("Add", x, np.concatenate(offsets).astype(self.dtype))

    def block(self, x: str, name: str, *, last: bool) -> str:
        op = self.op
        projections = [f"{name}.attention.attention.{part}" for part in ("query", "key", "value")]
        h, (query, key, value) = self.normalise(x, f"{name}.norm1", projections)
        asking = h
        if last:  # only the class token is read from here on
            x, asking = op("Slice", x, [0], [1], [1]), op("Slice", h, [0], [1], [1])
        h = op(
            "MultiHeadAttention",
            self.dense(asking, query),
            self.dense(h, key),
            self.dense(h, value),
            num_heads=len(query.bias) // HEAD_WIDTH,
        )
        merge = self.linear(f"{name}.attention.output.dense")
        x = op("Add", x, self.dense(h, merge.times(self.weights[f"{name}.layer_scale1.lambda1"])))

        exact = name in {f"encoder.layer.{layer - 1}" for layer in self.spec.float_mlps}
        h, (widen,) = self.normalise(x, f"{name}.norm2", [f"{name}.mlp.fc1"])
        h = op("Gelu", self.dense(h, widen, exact=exact))
        narrow = self.linear(f"{name}.mlp.fc2").times(self.weights[f"{name}.layer_scale2.lambda1"])
        return op("Add", x, self.dense(h, narrow, exact=exact))

    def pool(self, tokens: str, pool: str) -> str:
        """One view (B, D) of a layer's tokens, of unit length."""
        op = self.op
        start, stop = (0, 1) if pool == "class" else (1, 2**31)
        final_norm = [self.weights[f"layernorm.{p}"].astype(self.dtype) for p in ("weight", "bias")]
        x = op("Slice", tokens, [start], [stop], [1])
        x = op("LayerNormalization", x, *final_norm, epsilon=EPSILON)
        x = op("ReduceMean", op("Cast", x, to=onnx.TensorProto.FLOAT), [1], keepdims=0)
        return op("LpNormalization", x)

    def linear(self, name: str) -> Linear:
        return Linear(self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"])

    def normalise(self, x: str, name: str, readers: list[str]) -> tuple[str, list[Linear]]:
        """Layer norm, and the layers that read it.

        Each channel's magnitude is split evenly between the activations and the weights, so that
        both round well to 8 bits: SmoothQuant (Xiao et al., 2023), needing no calibration images.
        """
        scale, shift = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        layers = [self.linear(reader).after(scale, shift) for reader in readers]
        share = np.sqrt(np.abs(np.hstack([layer.weight for layer in layers])).max(1) + EPSILON)
        x = self.op("LayerNormalization", x, share.astype(self.dtype), epsilon=EPSILON)
        return x, [Linear(layer.weight / share[:, None], layer.bias) for layer in layers]

    def dense(self, x: str, layer: Linear, *, exact: bool = False) -> str:
        bias = layer.bias.astype(self.dtype)
        if exact or self.precision in ("float32", "float16"):
            return self.op("Add", self.op("MatMul", x, layer.weight.astype(self.dtype)), bias)
        largest = 127 if self.precision == "int8" else 63
        step = np.abs(layer.weight).max(0).clip(min=1e-12).astype(np.float32) / largest
        integers = np.round(layer.weight / step).astype(np.int8)
        return self.op("DynamicQuantizeMatMul", x, integers, step, "", bias)
