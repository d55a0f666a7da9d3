"""Static int8 quantization of an ONNX model, in the QuantizeLinear and DequantizeLinear form."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from cnnspec.data.parallel import usable_cores
from cnnspec.data.samples import Array
from cnnspec.onnx_backend.builder import Nodes
from cnnspec.onnx_backend.session import open_session

_MOVES_VALUES = ("MaxPool", "Reshape", "Transpose")
# Without VNNI, x86 adds two products of bytes in 16 bits. With 7-bit weights that cannot overflow, so every
# processor gives the score that was measured here.
_LARGEST_IN_PRODUCTS, _LARGEST = 64, 127


class Quantizer:
    """A layer is a convolution or a dense layer, and is known by the name of its output."""

    def __init__(self, model: ModelProto, batches: Iterable[Array]) -> None:
        """The batches, of training samples, set the range of each tensor."""
        self._model, graph = model, model.graph
        self._constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._readers[name].append(node)
        self._layers = {node.output[0]: node for node in graph.node if self._is_layer(node)}
        self.sizes = {name: self._constants[node.input[1]].size for name, node in self._layers.items()}
        """Each layer's number of weights."""
        everything = sum(values.size for values in self._constants.values() if values.squeeze().ndim > 1)
        self.share_left_out = max(0, 1 - sum(self.sizes.values()) / max(everything, 1))
        """Of the kernels, those in other kinds of layer, which stay in float."""
        self._ranges = self._measured(self._tensors(self._layers), batches)

    def _is_layer(self, node: NodeProto) -> bool:
        is_dense = node.op_type == "Gemm" and any(a.name == "transB" and a.i for a in node.attribute)
        return (is_dense or node.op_type == "Conv") and all(x in self._constants for x in node.input[1:])

    def _tensors(self, layers: Collection[str]) -> set[str]:
        """Those that must be bytes for these layers to compute in int8."""
        tensors = {self._layers[name].input[0] for name in layers}
        last = next(reversed(self._layers), None)
        for name in layers:
            readers = self._readers[name]
            # A runtime gets a ReLU for nothing from the range of its output. Scores stay in float.
            if len(readers) == 1 and readers[0].op_type in ("Relu", "Clip"):
                tensors.add(readers[0].output[0])
            elif name != last:
                tensors.add(name)
        return tensors - {self._model.graph.output[0].name}

    def _measured(self, tensors: Collection[str], batches: Iterable[Array]) -> Mapping[str, Array]:
        probe, graph = ModelProto(), Nodes("range")
        probe.CopyFrom(self._model)
        ends = [graph.add(end, name, keepdims=0) for name in tensors for end in ("ReduceMin", "ReduceMax")]
        probe.graph.node.extend(graph.nodes)
        probe.graph.output.extend(helper.make_tensor_value_info(x, TensorProto.FLOAT, []) for x in ends)
        session = open_session(probe.SerializeToString(), usable_cores())
        found = [session.run(ends, {probe.graph.input[0].name: batch}) for batch in batches] if ends else [[]]
        # The mean of the batches' extremes, so that one outlier does not coarsen every value.
        return dict(zip(tensors, np.mean(found, axis=0).reshape(-1, 2), strict=True))

    def model(self, in_int8: Collection[str], stored_in_int8: Collection[str] = ()) -> ModelProto:
        """The layers `in_int8` compute in it. Those only stored in it compute in float."""
        graph, source = Nodes("int8"), self._model.graph
        ranges = {name: self._ranges[name] for name in self._tensors(in_int8)}
        for node in source.node:
            if node.op_type in _MOVES_VALUES and node.input[0] in ranges and node.output[0] in self._readers:
                ranges[node.output[0]] = ranges[node.input[0]]
        rounded: dict[str, str] = {}
        for node in source.node:
            for name in node.input:
                if name in ranges and name not in rounded:
                    rounded[name] = _through_bytes(graph, name, ranges[name])
            inputs = [rounded.get(name, name) for name in node.input]
            if node.output[0] in in_int8:
                inputs[1:] = self._for_products(graph, node, _step(ranges[node.input[0]]))
            elif node.output[0] in stored_in_int8:
                inputs[1] = self._for_storage(graph, node.input[1])
            graph.nodes.append(copy := NodeProto())
            copy.CopyFrom(node)
            copy.input[:] = inputs
        graph.constants |= self._constants
        return helper.make_model(
            helper.make_graph(
                graph.nodes, source.name, source.input, source.output, graph.initializers(graph.nodes)
            ),
            opset_imports=self._model.opset_import,
            ir_version=self._model.ir_version,
            producer_name=self._model.producer_name,
        )

    def _for_products(self, graph: Nodes, node: NodeProto, input_step: float) -> list[str]:
        kernel, *biases = (self._constants[name] for name in node.input[1:])
        groups = next((attribute.i for attribute in node.attribute if attribute.name == "group"), 1)
        is_depthwise = groups == len(kernel) > 1 and kernel.shape[1] == 1  # Its products do not go in pairs.
        # A channel of almost no weights must still have a step in which its bias fits 32 bits.
        least = np.abs(biases[0]) / input_step / 2**30 if biases else 0
        values, steps = _by_channel(kernel, _LARGEST if is_depthwise else _LARGEST_IN_PRODUCTS, least)
        zeros = graph.constant(np.zeros(len(steps)), np.int8)
        inputs = [graph.add("DequantizeLinear", graph.constant(values, np.int8), steps, zeros, axis=0)]
        for bias in biases:
            whole = graph.constant(np.rint(bias / (steps * input_step)), np.int32)
            inputs.append(graph.add("DequantizeLinear", whole, steps * np.float32(input_step), axis=0))
        return inputs

    def _for_storage(self, graph: Nodes, name: str) -> str:
        """Unlike DequantizeLinear, a cast and a product are worked out once, as the model loads."""
        values, steps = _by_channel(self._constants[name], _LARGEST, 0)
        floats = graph.add("Cast", graph.constant(values, np.int8), to=TensorProto.FLOAT)
        return graph.add("Mul", floats, steps.reshape(-1, *[1] * (values.ndim - 1)))


def _by_channel(kernel: Array, largest: int, least_step: Array | float) -> tuple[Array, Array]:
    rows = kernel.reshape(len(kernel), -1)
    steps = np.maximum(np.abs(rows).max(axis=1) / largest, np.maximum(least_step, 1e-20)).astype(np.float32)
    return np.rint(rows / steps[:, None]).reshape(kernel.shape), steps


def _step(extremes: Array) -> float:
    return float(np.float32((max(extremes[1], 0) - min(extremes[0], 0)) / 255)) or 1.0


def _through_bytes(graph: Nodes, name: str, extremes: Array) -> str:
    step = _step(extremes)
    scale, zero = graph.constant(step), graph.constant(round(-min(extremes[0], 0) / step), np.uint8)
    return graph.add("DequantizeLinear", graph.add("QuantizeLinear", name, scale, zero), scale, zero)
