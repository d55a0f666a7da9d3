"""A Program and its weights to an ONNX model."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from onnx import ModelProto, TensorProto, helper

from cnnspec.data.samples import Array
from cnnspec.ir.program import INPUT, Program
from cnnspec.onnx_backend import activations, linear, normalization, shaping
from cnnspec.onnx_backend.builder import Builder, Value, leading_to
from cnnspec.onnx_backend.layer import KerasLayer, UnsupportedError
from cnnspec.onnx_backend.session import Session

_EMITTERS = activations.EMITTERS | linear.EMITTERS | normalization.EMITTERS | shaping.EMITTERS
# The oldest that have layer normalization, so that older runtimes open the file too.
_OPSET, _IR_VERSION = 17, 8
_MOST_BYTES = 2_000_000_000
_LARGE = 10_000


def session_of(program: Program, weights: Mapping[str, Array]) -> Session:
    """For this process only. Its large weights skip the file format, which takes a second for 100 MB."""
    apart: dict[str, Array] = {}
    return Session(emit(program, weights, apart=apart).SerializeToString(), apart)


def emit(
    program: Program,
    weights: Mapping[str, Array],
    output: str = "output",
    apart: dict[str, Array] | None = None,
) -> ModelProto:
    """It takes what the Keras model takes. Raises UnsupportedError, as a host's own kind may cause.

    If `apart` is given, the large constants go there, and the model only names them.
    """
    if sum(values.nbytes for values in weights.values()) > _MOST_BYTES:
        raise UnsupportedError("an ONNX file holds at most 2 GB")
    graph, values = Builder(), {INPUT: Value(INPUT, program.input_shape)}
    readers = Counter(name for step in program.steps for name in step.inputs)
    last = values[INPUT]
    for step in program.steps:
        graph.scope, layer = step.path, KerasLayer(step, [values[name] for name in step.inputs], weights)
        if layer.kind not in _EMITTERS:
            raise layer.unsupported()
        last = _EMITTERS[layer.kind](graph, layer)
        layer.require_all_read()
        values[step.name] = last if readers[step.name] == 1 else replace(last, linear=None)
    if (name := graph.last(last).name) == INPUT:
        name = graph.add("Identity", name)
    nodes = leading_to(name, graph.nodes)
    nodes[-1].output[0] = output
    takes, gives = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])]
        for name, shape in ((INPUT, program.input_shape), (output, last.shape))
    )
    model = helper.make_model(
        helper.make_graph(nodes, "cnnspec", takes, gives),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="cnnspec",
    )
    if apart is not None:
        for name in dict.fromkeys(name for node in nodes for name in node.input):
            if name in graph.constants and graph.constants[name].size > _LARGE:
                apart[name] = large = np.ascontiguousarray(graph.constants.pop(name))
                kind = helper.np_dtype_to_tensor_dtype(large.dtype)
                tensor = model.graph.initializer.add(name=name, dims=large.shape, data_type=kind)
                tensor.data_location = TensorProto.EXTERNAL
                tensor.external_data.add(key="location", value="memory")
    model.graph.initializer.extend(graph.initializers(nodes))
    return model
