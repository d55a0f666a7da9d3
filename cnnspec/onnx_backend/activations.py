"""Keras's activations in ONNX operators."""

from collections.abc import Callable
from math import sqrt

import numpy as np
from onnx import TensorProto

from cnnspec.onnx_backend.builder import Builder, Value
from cnnspec.onnx_backend.layer import Emitter, KerasLayer

_OPERATORS = {
    "relu": "Relu",
    "elu": "Elu",
    "celu": "Celu",
    "selu": "Selu",
    "tanh": "Tanh",
    "sigmoid": "Sigmoid",
    "softplus": "Softplus",
    "softsign": "Softsign",
    "exponential": "Exp",
}


def _gelu(graph: Builder, x: str) -> str:
    # The order in which ONNX Runtime recognises it.
    gate = graph.add("Add", graph.add("Erf", graph.add("Div", x, sqrt(2))), 1.0)
    return graph.add("Mul", graph.add("Mul", x, gate), 0.5)


def _squareplus(graph: Builder, x: str) -> str:
    root = graph.add("Sqrt", graph.add("Add", graph.add("Mul", x, x), 4.0))
    return graph.add("Mul", graph.add("Add", x, root), 0.5)


def _sparse_plus(graph: Builder, x: str) -> str:
    ramp = graph.add("HardSigmoid", x, alpha=0.5)
    return graph.add("Add", graph.add("Mul", ramp, ramp), graph.add("Relu", graph.add("Sub", x, 1.0)))


_FORMULAS: dict[str, Callable[[Builder, str], str]] = {
    "relu6": lambda graph, x: graph.add("Clip", x, 0.0, 6.0),
    "leaky_relu": lambda graph, x: graph.add("LeakyRelu", x, alpha=0.2),
    "gelu": _gelu,
    "silu": lambda graph, x: graph.add("Mul", x, graph.add("Sigmoid", x)),
    "mish": lambda graph, x: graph.add("Mul", x, graph.add("Tanh", graph.add("Softplus", x))),
    "squareplus": _squareplus,
    "hard_sigmoid": lambda graph, x: graph.add("HardSigmoid", x, alpha=1 / 6),
    "hard_silu": lambda graph, x: graph.add("Mul", x, graph.add("HardSigmoid", x, alpha=1 / 6)),
    "hard_tanh": lambda graph, x: graph.add("Clip", x, -1.0, 1.0),
    "hard_shrink": lambda graph, x: graph.add("Shrink", x, lambd=0.5),
    "soft_shrink": lambda graph, x: graph.add("Shrink", x, lambd=0.5, bias=0.5),
    "tanh_shrink": lambda graph, x: graph.add("Sub", x, graph.add("Tanh", x)),
    "log_sigmoid": lambda graph, x: graph.add("Neg", graph.add("Softplus", graph.add("Neg", x))),
    "sparse_plus": _sparse_plus,
    "sparse_sigmoid": lambda graph, x: graph.add("HardSigmoid", x, alpha=0.5),
}
_FORMULAS |= {"swish": _FORMULAS["silu"], "hard_swish": _FORMULAS["hard_silu"]}


def _sparsemax(graph: Builder, x: Value) -> str:
    """Its threshold is the largest of (the sum of the k largest values - 1) / k."""
    channels = x.shape[-1]
    descending = graph.add("TopK", x.name, graph.integers([channels]))
    graph.nodes[-1].output.append(f"{descending}/indices")
    sums = graph.add("CumSum", descending, graph.integers(-1))
    candidates = graph.add("Div", graph.add("Sub", sums, 1.0), np.arange(1, channels + 1))
    return graph.add("Relu", graph.add("Sub", x.name, graph.add("ReduceMax", candidates, axes=[-1])))


def activated(graph: Builder, layer: KerasLayer, x: Value) -> Value:
    """With the function that the layer's `activation` names."""
    name = layer.one_of(
        "activation", "linear", "softmax", "log_softmax", "sparsemax", *_OPERATORS, *_FORMULAS
    )
    if name == "linear":
        return x
    if name in _OPERATORS:
        return x.like(graph.add(_OPERATORS[name], x.name))
    if name in _FORMULAS:
        return x.like(_FORMULAS[name](graph, x.name))
    if name == "sparsemax":
        return Value(_sparsemax(graph, graph.last(x)), x.shape)
    return x.like(graph.add("Softmax" if name == "softmax" else "LogSoftmax", x.name, axis=x.channel_axis))


def _relu(graph: Builder, layer: KerasLayer) -> Value:
    x, level, cap = layer.input.name, layer.option("threshold", 0), layer.option("max_value")
    layer.one_of("negative_slope", 0)
    if level:
        x = graph.add("Mul", x, graph.add("Cast", graph.add("Greater", x, level), to=TensorProto.FLOAT))
    if cap is not None:
        return layer.input.like(graph.add("Clip", x, 0.0, cap))
    return layer.input.like(x if level else graph.add("Relu", x))


def _prelu(graph: Builder, layer: KerasLayer) -> Value:
    layer.option("shared_axes")  # The slopes' shape says it.
    x = layer.input
    return x.like(graph.add("PRelu", x.name, x.arranged(layer.weight("alpha"))))


def _with_slope(operator: str, option: str, default: float) -> Emitter:
    return lambda graph, layer: layer.input.like(
        graph.add(operator, layer.input.name, alpha=float(layer.option(option, default)))
    )


def _softmax(graph: Builder, layer: KerasLayer) -> Value:
    layer.one_of("axis", -1)
    return layer.input.like(graph.add("Softmax", layer.input.name, axis=layer.input.channel_axis))


EMITTERS: dict[str, Emitter] = {
    "Activation": lambda graph, layer: activated(graph, layer, layer.input),
    "ReLU": _relu,
    "PReLU": _prelu,
    "LeakyReLU": _with_slope("LeakyRelu", "negative_slope", 0.3),
    "ELU": _with_slope("Elu", "alpha", 1.0),
    "Softmax": _softmax,
}
