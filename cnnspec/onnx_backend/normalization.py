"""Normalization and rescaling in ONNX operators."""

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.onnx_backend.builder import Builder, Value
from cnnspec.onnx_backend.layer import Emitter, KerasLayer


def _require_channel_axis(layer: KerasLayer) -> None:
    last = len(layer.input.shape)
    layer.one_of("axis", -1, last, *(kind([axis]) for kind in (list, tuple) for axis in (-1, last)))


def _learned(layer: KerasLayer) -> tuple[Array, Array, float]:
    """Gamma, beta and epsilon."""
    _require_channel_axis(layer)
    ones = np.ones(layer.input.shape[-1])
    gamma = layer.weight("gamma") if layer.option("scale", True) else ones
    beta = layer.weight("beta") if layer.option("center", True) else 0 * ones
    return gamma, beta, float(layer.option("epsilon", 1e-3))


def _batch(graph: Builder, layer: KerasLayer) -> Value:
    gamma, beta, epsilon = _learned(layer)
    scale = gamma / np.sqrt(layer.weight("moving_variance").astype(np.float64) + epsilon)
    return graph.affine(layer.input, scale, beta - layer.weight("moving_mean") * scale)


def _layer(graph: Builder, layer: KerasLayer) -> Value:
    (gamma, beta, epsilon), x = _learned(layer), graph.last(layer.input)
    return x.like(graph.add("LayerNormalization", x.name, gamma, beta, epsilon=epsilon))


def _group(graph: Builder, layer: KerasLayer) -> Value:
    (gamma, beta, epsilon), x = _learned(layer), graph.first(layer.input)
    groups = x.shape[-1] if layer.option("groups") == -1 else layer.option("groups", 32)
    grouped = graph.reshape(x.name, [groups, int(np.prod(x.shape)) // groups])
    normal = graph.add("InstanceNormalization", grouped, np.ones(groups), np.zeros(groups), epsilon=epsilon)
    return graph.affine(x.like(graph.reshape(normal, [x.shape[-1], *x.shape[:-1]])), gamma, beta)


def _adapted(graph: Builder, layer: KerasLayer) -> Value:
    _require_channel_axis(layer)
    layer.one_of("mean", None)
    scale = 1 / np.maximum(np.sqrt(layer.weight("variance").astype(np.float64)), 1e-7)
    return graph.affine(layer.input, scale, -layer.weight("mean") * scale)


def _rescaling(graph: Builder, layer: KerasLayer) -> Value:
    return graph.affine(layer.input, layer.option("scale"), layer.option("offset", 0))


EMITTERS: dict[str, Emitter] = {
    "BatchNormalization": _batch,
    "LayerNormalization": _layer,
    "GroupNormalization": _group,
    "Normalization": _adapted,
    "Rescaling": _rescaling,
}
