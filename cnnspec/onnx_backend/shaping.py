"""Layers that move, join or interpolate values, in ONNX operators."""

from dataclasses import replace
from functools import partial, reduce
from math import prod

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.onnx_backend.builder import Builder, Value
from cnnspec.onnx_backend.layer import Emitter, KerasLayer


def _unchanged(graph: Builder, layer: KerasLayer) -> Value:
    layer.ignore_options()
    return layer.input


def _reshape(graph: Builder, layer: KerasLayer) -> Value:
    layer.option("target_shape")
    x = layer.input if prod(layer.input.shape[:-1]) == 1 else graph.last(layer.input)
    return Value(graph.reshape(x.name, layer.output_shape), layer.output_shape)


def _permute(graph: Builder, layer: KerasLayer) -> Value:
    name = graph.add("Transpose", graph.last(layer.input).name, perm=[0, *layer.option("dims")])
    return Value(name, layer.output_shape)


def _repeat(graph: Builder, layer: KerasLayer) -> Value:
    row = graph.reshape(layer.input.name, [1, *layer.input.shape])
    return Value(graph.add("Tile", row, graph.integers([1, layer.option("n"), 1])), layer.output_shape)


def _sides(layer: KerasLayer, option: str) -> Array:
    """For each axis, the amounts before and after."""
    rank, given = layer.input.rank, layer.option(option, 1)
    each = [given] * rank if rank == 1 or isinstance(given, int) else given
    return np.array([np.broadcast_to(amount, 2) for amount in each])


def _axes(x: Value) -> Array:
    return np.arange(x.rank) + (2 if x.channels_first else 1)


def _pad(graph: Builder, layer: KerasLayer) -> Value:
    x, sides = layer.input, _sides(layer, "padding")
    pads = np.zeros((2, x.rank + 2), np.int64)
    pads[:, _axes(x)] = sides.T
    padded = x.like(graph.add("Pad", x.name, graph.integers(pads.ravel())), layer.output_shape)
    return replace(padded, padding=(x, sides.tolist()))


def _crop(graph: Builder, layer: KerasLayer) -> Value:
    x, starts = layer.input, _sides(layer, "cropping")[:, 0]
    bounds = map(graph.integers, (starts, starts + layer.output_shape[:-1], _axes(x)))
    return x.like(graph.add("Slice", x.name, *bounds), layer.output_shape)


def _resize(graph: Builder, layer: KerasLayer) -> Value:
    for option in ("size", "height", "width"):
        layer.option(option)  # The output's shape says these.
    usual = "nearest" if layer.kind == "UpSampling" else "bilinear"
    how = layer.one_of("interpolation", usual, "nearest", "bilinear", "bicubic")
    x, sides = graph.first(layer.input), layer.output_shape[:-1]
    name, factors = x.name, np.divide(sides, x.shape[:-1])
    if how == "nearest" and (factors % 1).any():
        for axis, old, new in zip(_axes(x).tolist(), x.shape, sides, strict=False):
            # In float32, so that a tie falls as it does in TensorFlow.
            centres = (np.arange(new, dtype=np.float32) + 0.5) * (np.float32(old) / np.float32(new))
            name = graph.add("Gather", name, graph.integers(np.minimum(centres, old - 1)), axis=axis)
        return x.like(name, layer.output_shape)
    attributes = {
        "nearest": {
            "mode": "nearest",
            "coordinate_transformation_mode": "asymmetric",
            "nearest_mode": "floor",
        },
        "bilinear": {"mode": "linear"},
        "bicubic": {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
    }[how]
    if (factors % 1).any():
        leading = graph.add("Shape", name, end=2)
        target: list[str | Array] = ["", graph.add("Concat", leading, graph.integers(sides), axis=0)]
    else:
        target = [np.array([1, 1, *factors])]
    return x.like(graph.add("Resize", name, "", *target, **attributes), layer.output_shape)  # type: ignore[arg-type]


def _aligned(graph: Builder, layer: KerasLayer) -> list[Value]:
    """The inputs in one layout and rank."""
    rank, first = len(layer.output_shape) - 1, any(x.channels_first for x in layer.inputs)

    def aligned(x: Value) -> Value:
        shape = (1,) * (rank - x.rank) + x.shape
        if first and not x.rank:
            return Value(graph.reshape(x.name, shape[::-1]), shape, True)
        x = Value(graph.reshape(graph.last(x).name, shape), shape) if x.rank < rank else x
        return graph.first(x) if first else x

    return list(map(aligned, layer.inputs))


def _join(operator: str, graph: Builder, layer: KerasLayer) -> Value:
    inputs = _aligned(graph, layer)
    return inputs[0].like(reduce(partial(graph.add, operator), [x.name for x in inputs]), layer.output_shape)


def _concatenate(graph: Builder, layer: KerasLayer) -> Value:
    layer.one_of("axis", -1)
    inputs = _aligned(graph, layer)
    name = graph.add("Concat", *(x.name for x in inputs), axis=inputs[0].channel_axis)
    return inputs[0].like(name, layer.output_shape)


_ONLY_IN_TRAINING = ("Dropout", "SpatialDropout", "AlphaDropout", "GaussianDropout", "GaussianNoise")

EMITTERS: dict[str, Emitter] = {
    **dict.fromkeys((*_ONLY_IN_TRAINING, "ActivityRegularization", "Identity"), _unchanged),
    "Flatten": _reshape,
    "Reshape": _reshape,
    "Permute": _permute,
    "RepeatVector": _repeat,
    "ZeroPadding": _pad,
    "Cropping": _crop,
    "Resizing": _resize,
    "UpSampling": _resize,
    "Add": partial(_join, "Add"),
    "Multiply": partial(_join, "Mul"),
    "Concatenate": _concatenate,
}
