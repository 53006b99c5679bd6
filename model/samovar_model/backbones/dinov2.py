"""DINOv2 (Oquab et al., 2023) as an ONNX graph, put together from its published weights.

Shapes: B images, T tokens (the class token, then the patches), D channels.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from samovar_model.backbones.graph import Graph
from samovar_model.backbones.runtime import Precision
from samovar_model.backbones.specs import Dinov2, View

Matrix = NDArray[np.floating[Any]]

PATCH, HEAD_WIDTH, LAYERS, EPSILON = 14, 64, 12, 1e-6
PIXEL_MEAN, PIXEL_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CENTRE_WIDTH, BACKGROUND = 0.2, 0.6


@dataclass(frozen=True, eq=False)
class Linear:
    weight: Matrix  # (in, out)
    bias: Matrix  # (out,)

    def after(self, scale: Matrix, shift: Matrix) -> "Linear":
        """This layer with `x · scale + shift` folded in before it."""
        return Linear(self.weight * scale[:, None], self.bias + shift @ self.weight)

    def times(self, scale: Matrix) -> "Linear":
        return Linear(self.weight * scale, self.bias * scale)


class Layer(NamedTuple):
    """The names of one transformer block's results, each (B, T, D)."""

    tokens: str
    queries: str
    keys: str
    read: str  # what attention gathered, before its heads are merged


def centre_weights(side: int) -> Matrix:
    """A Gaussian window over the patches, (side·side,), that sums to 1."""
    offsets = (np.arange(side, dtype=np.float32) + 0.5) / side - 0.5
    line = np.exp(-((offsets / CENTRE_WIDTH) ** 2) / 2)
    return np.asarray(np.outer(line, line).ravel() / line.sum() ** 2)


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
        self.n_heads = len(weights["layernorm.bias"]) // HEAD_WIDTH
        self.op = Graph()

    def build(self, image_size: int) -> onnx.ModelProto:
        side = image_size // PATCH
        tokens = self.embed(side)
        layers = []
        for number in range(1, LAYERS + 1):
            layers.append(self.block(tokens, number))
            tokens = layers[-1].tokens
        views = [self.op("LpNormalization", self.pool(layers, v, side)) for v in self.spec.views]
        return self.op.model(self.op("Concat", *views, axis=1), image_size=image_size)

    def embed(self, side: int) -> str:
        """Pixels (B, H, W, 3) to tokens (B, T, D)."""
        op, w = self.op, self.weights
        x = op("Reshape", "pixels", [0, side, PATCH, side, PATCH * 3])
        x = op("Reshape", op("Transpose", x, perm=[0, 1, 3, 2, 4]), [0, side * side, -1])
        x = op("Cast", x, to=onnx.helper.np_dtype_to_tensor_dtype(self.dtype))
        x = op("Sub", x, 255 * np.tile(PIXEL_MEAN, PATCH**2).astype(self.dtype))
        x = op("Div", x, 255 * np.tile(PIXEL_STD, PATCH**2).astype(self.dtype))
        kernel = w["embeddings.patch_embeddings.projection.weight"]  # (D, 3, 14, 14)
        projection = Linear(
            kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)),
            w["embeddings.patch_embeddings.projection.bias"],
        )
        x = op("Pad", self.dense(x, projection, exact=True), [0, 1, 0, 0, 0, 0])
        position = w["embeddings.position_embeddings"][0]
        offsets = [w["embeddings.cls_token"][0] + position[:1], resample(position[1:], side)]
        return op("Add", x, np.concatenate(offsets).astype(self.dtype))

    def block(self, x: str, number: int) -> Layer:
        op, name = self.op, f"encoder.layer.{number - 1}"
        projections = [f"{name}.attention.attention.{part}" for part in ("query", "key", "value")]
        h, (query, key, value) = self.normalise(x, f"{name}.norm1", projections)
        asking = h
        if number == LAYERS:  # only the class token is read from here on
            x, asking = op("Slice", x, [0], [1], [1]), op("Slice", h, [0], [1], [1])
        queries, keys = self.dense(asking, query), self.dense(h, key)
        read = op("MultiHeadAttention", queries, keys, self.dense(h, value), num_heads=self.n_heads)
        merge = self.linear(f"{name}.attention.output.dense")
        x = op(
            "Add", x, self.dense(read, merge.times(self.weights[f"{name}.layer_scale1.lambda1"]))
        )

        exact = number in self.spec.float_mlps
        h, (widen,) = self.normalise(x, f"{name}.norm2", [f"{name}.mlp.fc1"])
        h = op("Gelu", self.dense(h, widen, exact=exact))
        narrow = self.linear(f"{name}.mlp.fc2").times(self.weights[f"{name}.layer_scale2.lambda1"])
        return Layer(op("Add", x, self.dense(h, narrow, exact=exact)), queries, keys, read)

    def pool(self, layers: list[Layer], view: View, side: int) -> str:
        """Summarise a layer's tokens as (B, D), in float32 whatever the precision."""
        op, layer = self.op, layers[view.layer - 1]
        if view.pool == "read":
            return op("Flatten", self.tokens(layer.read, 0, 1))
        final_norm = [self.weights[f"layernorm.{part}"] for part in ("weight", "bias")]
        start, stop = (0, 1) if view.pool == "class" else (1, 1 + side**2)
        x = self.tokens(layer.tokens, start, stop)
        x = op("LayerNormalization", x, *final_norm, epsilon=EPSILON)

        # Taking away some of the plain mean takes away what object and background share.
        background = np.array(BACKGROUND / side**2, np.float32)
        match view.pool:
            case "centre":
                x = op("MatMul", centre_weights(side)[None] - background, x)
            case "attended":
                x = op("MatMul", op("Sub", self.attention(layers[-1], side), background), x)
            case "spread":
                x = op("ReduceL2", op("Sub", x, op("ReduceMean", x, [1])), [1])
        return op("Flatten", x)

    def attention(self, last: Layer, side: int) -> str:
        """Where the class token looks among the patches, as a mean over heads: (B, 1, T - 1)."""
        op = self.op
        x = op("Mul", self.tokens(last.keys, 1, 1 + side**2), self.tokens(last.queries, 0, 1))
        x = op("ReduceSum", op("Reshape", x, [0, 0, self.n_heads, HEAD_WIDTH]), [3], keepdims=0)
        x = op("Softmax", op("Mul", x, np.array(HEAD_WIDTH**-0.5, np.float32)), axis=1)
        return op("Transpose", op("ReduceMean", x, [2]), perm=[0, 2, 1])

    def tokens(self, x: str, start: int, stop: int) -> str:
        return self.op("Cast", self.op("Slice", x, [start], [stop], [1]), to=onnx.TensorProto.FLOAT)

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
