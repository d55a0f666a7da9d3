"""A Program and its weights to an ONNX model."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from onnx import ModelProto, TensorProto, helper

from cnnspec.data.samples import Array
from cnnspec.ir.program import INPUT, Program
from cnnspec.onnx_backend import activations, linear, normalization, shaping
from cnnspec.onnx_backend.builder import Builder, Value, leading_to
from cnnspec.onnx_backend.layer import KerasLayer, UnsupportedError

_EMITTERS = activations.EMITTERS | linear.EMITTERS | normalization.EMITTERS | shaping.EMITTERS
# The oldest that have layer normalization, so that older runtimes open the file too.
_OPSET, _IR_VERSION = 17, 8
_MOST_BYTES = 2_000_000_000


def emit(program: Program, weights: Mapping[str, Array], output: str = "output") -> ModelProto:
    """It takes what the Keras model takes. Raises UnsupportedError, as a host's own kind may cause."""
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
    model.graph.initializer.extend(graph.initializers(nodes))
    return model
