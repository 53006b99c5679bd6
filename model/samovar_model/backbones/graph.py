"""Write an ONNX graph as ordinary Python calls."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

_FUSED = {"DynamicQuantizeMatMul", "MultiHeadAttention"}


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def __call__(self, op: str, *inputs: str | list[int] | NDArray[Any], **attributes: Any) -> str:
        """Add a node and name its output. Inputs are such names or constants; "" skips one."""
        output = f"{op}_{len(self._nodes)}"
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        domain = "com.microsoft" if op in _FUSED else None
        self._nodes.append(helper.make_node(op, names, [output], domain=domain, **attributes))
        return output

    def _constant(self, value: list[int] | NDArray[Any]) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def model(self, features: str, *, image_size: int) -> onnx.ModelProto:
        """Close the graph as a backbone: uint8 `pixels` (B, H, W, 3) to `features` (B, D)."""
        shape = ("B", image_size, image_size, 3)
        graph = helper.make_graph(
            [*self._nodes, helper.make_node("Identity", [features], ["features"])],
            "backbone",
            [helper.make_tensor_value_info("pixels", onnx.TensorProto.UINT8, shape)],
            [helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, ("B", "D"))],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)
