"""The shortcut of a `residual`, with the projection that it needs when its body changes the shape."""

from collections.abc import Sequence
from dataclasses import replace

from cnnspec.ir.graph import Graph, Node, Tensor
from cnnspec.language.diagnostics import Mistake
from cnnspec.language.source import Span
from cnnspec.layers.convolution import Conv
from cnnspec.layers.linear import Dense, Linear
from cnnspec.layers.normalization import BatchNorm
from cnnspec.shapes import Shape, format_shape


def shortcut(graph: Graph, start: Tensor, end: Tensor, body: Sequence[Node], span: Span) -> Tensor:
    if start.shape == end.shape:
        return start
    stride = _stride(start, end)
    if stride is None:
        change = f"{format_shape(start.shape)} into {format_shape(end.shape)}"
        help = "give the body's convolutions and pools `same`, so that only strides shrink the map"
        message = f"the body turns {change}, and no 1x1 projection does that"
        raise Mistake("shape-mismatch", message, help=help)
    channels = end.shape[-1]
    projection = Conv(filters=channels, kernel=(1,), stride=stride) if stride else Dense(units=channels)
    return graph.add(_styled_like(body, projection), [start], span, inserted="projection")


def _stride(start: Tensor, end: Tensor) -> Shape | None:
    """The body's own stride, so that the two paths line up; None if that gives other sides."""
    if len(start.shape) != len(end.shape):
        return None
    if start.shape[:-1] == end.shape[:-1] and start.step == end.step:
        return (1,) * len(start.step)
    ratios = (new / old if old else 1 for old, new in zip(start.step, end.step, strict=True))
    stride = tuple(max(1, round(ratio)) for ratio in ratios)
    sides = tuple(-(-side // step) for side, step in zip(start.shape, stride, strict=False))
    return stride if sides == end.shape[:-1] else None


def _styled_like(body: Sequence[Node], projection: Linear) -> Linear:
    """Gives the projection the options of the body's last linear layer, so that both have the same scale."""
    norm = None
    for node in reversed(body):
        layer = node.layer
        if isinstance(layer, BatchNorm):
            norm = layer
        elif isinstance(layer, Linear) and not _is_gate(layer, projection):
            source = norm or layer
            return replace(
                projection,
                bn=layer.bn or norm is not None,
                bias=layer.has_bias,
                momentum=source.momentum,
                epsilon=source.epsilon,
                init=layer.init,
                l1=layer.l1,
                l2=layer.l2,
            )
    return projection


def _is_gate(layer: Linear, projection: Linear) -> bool:
    """Whether it is a dense layer among convolutions, as in squeeze-excite, whose options are not copied."""
    return isinstance(layer, Dense) and not isinstance(projection, Dense)
