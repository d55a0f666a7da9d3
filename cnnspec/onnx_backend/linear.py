"""Convolutions, dense layers and pools in ONNX operators."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.layers.windows import dilated
from cnnspec.onnx_backend.activations import activated
from cnnspec.onnx_backend.builder import Builder, Value
from cnnspec.onnx_backend.layer import Emitter, KerasLayer
from cnnspec.shapes import Shape


def _pads(layer: KerasLayer, window: Shape, strides: Shape) -> list[Sequence[int]]:
    """Keras's `same` puts the odd position at the end."""
    if layer.one_of("padding", "valid", "same") == "valid":
        return [(0, 0)] * len(window)
    sides = zip(layer.input.shape, layer.output_shape, window, strides, strict=False)
    totals = [max(0, (new - 1) * step + extent - old) for old, new, extent, step in sides]
    return [(total // 2, total - total // 2) for total in totals]


def _starts_then_ends(pads: Sequence[Sequence[int]]) -> list[int]:
    return [int(pair[end]) for end in (0, 1) for pair in pads]


def _bias(layer: KerasLayer) -> Array:
    layer.option("filters"), layer.option("units")  # The weights' shapes say these.
    return layer.weight("bias") if layer.option("use_bias", True) else np.zeros(layer.output_shape[-1])


def _constants(graph: Builder, kernel: Array, bias: Array) -> tuple[str, str]:
    """From Keras's order, (*window, in, out), to (out, in, *window)."""
    arranged = np.moveaxis(kernel, (-1, -2), (0, 1))
    return graph.constant(arranged, word="kernel"), graph.constant(bias, word="bias")


def _slide(graph: Builder, layer: KerasLayer, kernel: Array, bias: Array) -> Value:
    x, window = layer.input, layer.per_axis("kernel_size")
    strides, dilations = layer.per_axis("strides"), layer.per_axis("dilation_rate")
    pads = _pads(layer, dilated(window, dilations), strides)
    if x.padding:
        x, zeros = x.padding
        pads = np.add(pads, zeros).tolist()
    linear = _constants(graph, kernel, bias)
    name = graph.add(
        "Conv",
        graph.first(x).name,
        *linear,
        kernel_shape=window,
        strides=strides,
        dilations=dilations,
        pads=_starts_then_ends(pads),
        group=x.shape[-1] // kernel.shape[-2],
    )
    return Value(name, (*layer.output_shape[:-1], len(bias)), True, linear)


def _conv(graph: Builder, layer: KerasLayer) -> Value:
    layer.option("groups")
    return activated(graph, layer, _slide(graph, layer, layer.weight("kernel"), _bias(layer)))


def _as_grouped(layer: KerasLayer, name: str) -> Array:
    layer.option("depth_multiplier")
    kernel = layer.weight(name)
    return kernel.reshape(*kernel.shape[:-2], 1, -1)


def _depthwise(graph: Builder, layer: KerasLayer) -> Value:
    kernel = _as_grouped(layer, "kernel")
    if kernel.size == layer.input.shape[-1] and max(layer.per_axis("strides")) == 1:  # A factor a channel.
        for option in ("kernel_size", "dilation_rate", "padding"):
            layer.option(option)
        return activated(graph, layer, graph.affine(layer.input, kernel.ravel(), _bias(layer)))
    return activated(graph, layer, _slide(graph, layer, kernel, _bias(layer)))


def _pointwise(graph: Builder, layer: KerasLayer, x: Value, kernel: Array) -> Value:
    ones = (1,) * x.rank
    linear = _constants(graph, kernel.reshape(*ones, *kernel.shape[-2:]), _bias(layer))
    if x.rank:
        name = graph.add("Conv", graph.first(x).name, *linear, kernel_shape=ones)
    else:
        name = graph.add("Gemm", x.name, *linear, transB=1)
    return activated(graph, layer, Value(name, layer.output_shape, bool(x.rank), linear))


def _separable(graph: Builder, layer: KerasLayer) -> Value:
    kernel = _as_grouped(layer, "depthwise_kernel")
    between = _slide(graph, layer, kernel, np.zeros(kernel.shape[-1]))
    return _pointwise(graph, layer, between, layer.weight("pointwise_kernel"))


def _transposed(graph: Builder, layer: KerasLayer) -> Value:
    x, window = graph.first(layer.input), layer.per_axis("kernel_size")
    strides, dilations = layer.per_axis("strides"), layer.per_axis("dilation_rate")
    is_same = layer.one_of("padding", "valid", "same") == "same"
    sides = zip(x.shape, layer.output_shape, dilated(window, dilations), strides, strict=False)
    # What the windows cover beyond the output; less than nothing where the stride leaves gaps.
    excess = [(old - 1) * step + extent - new for old, new, extent, step in sides]
    pads = [(total // 2, total - total // 2) if is_same and total > 0 else (0, 0) for total in excess]
    name = graph.add(
        "ConvTranspose",
        x.name,
        *_constants(graph, layer.weight("kernel"), _bias(layer)),
        strides=strides,
        dilations=dilations,
        pads=_starts_then_ends(pads),
        output_padding=[max(0, -total) for total in excess],
    )
    return activated(graph, layer, x.like(name, layer.output_shape))


def _pool(graph: Builder, layer: KerasLayer) -> Value:
    x, window = graph.first(layer.input), layer.per_axis("pool_size", 2)
    strides = layer.per_axis("strides", window)
    pads = _starts_then_ends(_pads(layer, window, strides))
    if layer.input.padding:
        # Older ONNX Runtimes take a Pad before a pool for the pool's own padding, which holds no zeros.
        source, zeros = layer.input.padding
        ones, sides = np.ones((x.shape[-1], 1, *[1] * x.rank)), _starts_then_ends(zeros)
        x = x.like(graph.add("Conv", graph.first(source).name, ones, group=len(ones), pads=sides))
    operator = "MaxPool" if layer.kind == "MaxPooling" else "AveragePool"
    name = graph.add(operator, x.name, kernel_shape=window, strides=strides, pads=pads)
    return x.like(name, layer.output_shape)


def _global_pool(graph: Builder, layer: KerasLayer) -> Value:
    x = graph.first(layer.input)
    pooled = x.like(graph.add(layer.kind.removesuffix("ing"), x.name), layer.output_shape)
    if layer.option("keepdims"):
        return pooled
    return replace(pooled, name=graph.reshape(pooled.name, [prod(pooled.shape)]), channels_first=False)


EMITTERS: dict[str, Emitter] = {
    "Conv": _conv,
    "DepthwiseConv": _depthwise,
    "SeparableConv": _separable,
    "ConvTranspose": _transposed,
    "Dense": lambda graph, layer: _pointwise(graph, layer, layer.input, layer.weight("kernel")),
    "MaxPooling": _pool,
    "AveragePooling": _pool,
    "GlobalMaxPooling": _global_pool,
    "GlobalAveragePooling": _global_pool,
}
