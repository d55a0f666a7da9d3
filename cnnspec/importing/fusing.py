"""Joins the Keras layers that a spec writes as one statement, and puts the result in one fixed order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from cnnspec.importing.keras_graph import INPUT
from cnnspec.importing.translate import ImportedLayer
from cnnspec.layers.activations import Activation
from cnnspec.layers.base import Layer
from cnnspec.layers.elementwise import Rescale
from cnnspec.layers.joins import Add
from cnnspec.layers.linear import Linear
from cnnspec.layers.normalization import BatchNorm
from cnnspec.layers.pooling import Pool

_NEGATE = Rescale(-1.0)


def fused(layers: Sequence[ImportedLayer], output: int) -> list[ImportedLayer]:
    result = list(layers)
    readers = Counter([output, *(source for imported in layers for source in imported.inputs)])

    def feeder(imported: ImportedLayer) -> ImportedLayer | None:
        """The layer before this one, if nothing else reads it."""
        source = imported.inputs[0]
        return result[source] if source != INPUT and readers[source] == 1 else None

    for index, imported in enumerate(layers):
        if not (before := feeder(imported)):
            continue
        if isinstance(before.layer, Linear) and (layer := _extended(before.layer, imported.layer)):
            if before.frozen == imported.frozen or not imported.learns:
                result[index] = before._replace(layer=layer)
        elif imported.layer == _NEGATE and isinstance(before.layer, Pool) and before.layer.mode == "max":
            first = feeder(before)
            if first and first.layer == _NEGATE:
                result[index] = first._replace(layer=replace(before.layer, mode="min"))
    return in_order(result, output)


def can_end_a_statement(layer: Layer) -> bool:
    return (
        isinstance(layer, Activation)
        and layer.function != "linear"
        and layer == Activation(function=layer.function, slope=layer.slope)
    )


def _extended(linear: Linear, following: Layer) -> Linear | None:
    """The linear layer with the following batch norm or activation as its own; None if it cannot have it."""
    if linear.activation:
        return None
    if isinstance(following, BatchNorm) and not linear.bn:
        momentum, epsilon, scale = following.momentum, following.epsilon, following.scale
        if following == BatchNorm(momentum=momentum, epsilon=epsilon, scale=scale):
            bias = linear.has_bias or None
            return replace(linear, bn=True, bias=bias, momentum=momentum, epsilon=epsilon, scale=scale)
    # Inside the layer, an activation would come before the penalty on the output instead of after it.
    penalized = (linear.activity_l1 or linear.activity_l2) and not linear.bn
    if isinstance(following, Activation) and can_end_a_statement(following) and not penalized:
        return replace(linear, activation=following.function, slope=following.slope)
    return None


def in_order(layers: Sequence[ImportedLayer], output: int) -> list[ImportedLayer]:
    """The layers that lead to the output, branch by branch, with a sum's shortcut after its longer path.

    The order follows from the wiring alone, so a model and the one built from its spec have the same.
    """
    depths, inputs = {INPUT: 0}, {}
    for index, (layer, sources, *_) in enumerate(layers):
        depths[index] = 1 + max(depths[source] for source in sources)
        swapped = isinstance(layer, Add) and len(sources) == 2 and depths[sources[0]] < depths[sources[1]]
        inputs[index] = sources[::-1] if swapped else sources
    renumbered, stack = {INPUT: INPUT}, [output]
    result: list[ImportedLayer] = []
    while stack:
        index = stack.pop()
        if index in renumbered:
            continue
        if missing := [source for source in inputs[index] if source not in renumbered]:
            stack += [index, *reversed(missing)]
        else:
            renumbered[index] = len(result)
            result.append(layers[index]._replace(inputs=tuple(renumbered[i] for i in inputs[index])))
    return result
