"""Bringing an exported network to 8 bits, in the way that its layers can bear."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization

from .graph import WINDOWS

# Weights of 7 bits: with 8, the sums of products overflow on x86 CPUs that lack VNNI.
_WEIGHTS = {"per_channel": True, "reduce_range": True, "weight_type": quantization.QuantType.QInt8}


def quantise(path: Path, windows: Iterator[np.ndarray]) -> None:
    """Rewrite the file. `windows` are inputs to calibrate on, and are read only if they are needed."""
    network = onnx.load(path)
    del network.graph.value_info[:]  # The exporter's shapes clash with those that the quantiser infers.
    convolutions = [node for node in network.graph.node if node.op_type == "Conv"]
    if sum(node.op_type == "MatMul" for node in network.graph.node) >= len(convolutions):
        # The matrix products of a ViT or ConvNeXt meet outliers, so find their ranges at run time.
        quantization.quantize_dynamic(network, path, op_types_to_quantize=["MatMul"], **_WEIGHTS)
    elif any(each.name == "group" and each.i > 1 for node in convolutions for each in node.attribute):
        # An EfficientNet's channels differ too much in size to share one 8-bit range.
        _store_kernels_in_int8(network.graph, {node.input[1] for node in convolutions})
        onnx.save(network, path)
    else:
        _with_fixed_ranges(network, path, windows)


def _store_kernels_in_int8(graph: onnx.GraphProto, names: set[str]) -> None:
    """With Cast and Mul, which a runtime works out once as it loads; DequantizeLinear would run at every call."""
    for stored in [each for each in graph.initializer if each.name in names]:
        name, kernels = stored.name, numpy_helper.to_array(stored)
        if kernels.shape[1] <= 3:  # The stem and the depthwise kernels are small, and feel rounding most.
            continue
        steps = np.abs(kernels).max(axis=(1, 2, 3), keepdims=True).clip(1e-12) / 127
        stored.CopyFrom(numpy_helper.from_array((kernels / steps).round().astype(np.int8), f"{name}.int8"))
        graph.initializer.append(numpy_helper.from_array(steps, f"{name}.steps"))
        graph.node.insert(0, helper.make_node("Cast", [f"{name}.int8"], [f"{name}.float"], to=onnx.TensorProto.FLOAT))
        graph.node.insert(1, helper.make_node("Mul", [f"{name}.float", f"{name}.steps"], [name]))


def _with_fixed_ranges(network: onnx.ModelProto, path: Path, windows: Iterator[np.ndarray]) -> None:
    feeds = ({WINDOWS: window} for window in windows)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    quantization.quantize_static(
        network,
        path,
        Reader(),
        op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
        activation_type=quantization.QuantType.QUInt8,
        **_WEIGHTS,
    )
