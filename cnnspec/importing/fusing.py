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


def fused(operations: Sequence[ImportedLayer], output: int) -> list[ImportedLayer]:
    result = list(operations)
    readers = Counter([output, *(source for operation in operations for source in operation.inputs)])

    def feeder(operation: ImportedLayer) -> ImportedLayer | None:
        """The operation before this one, if nothing else reads it."""
        source = operation.inputs[0]
        return result[source] if source != INPUT and readers[source] == 1 else None

    for index, operation in enumerate(operations):
        if not (before := feeder(operation)):
            continue
        if isinstance(before.layer, Linear) and (layer := _extended(before.layer, operation.layer)):
            result[index] = ImportedLayer(layer, before.inputs, before.owners + operation.owners)
        elif operation.layer == _NEGATE and isinstance(before.layer, Pool) and before.layer.mode == "max":
            first = feeder(before)
            if first and first.layer == _NEGATE:
                result[index] = ImportedLayer(replace(before.layer, mode="min"), first.inputs)
    return in_order(result, output)


def can_end_a_statement(layer: Layer) -> bool:
    return (
        isinstance(layer, Activation)
        and layer.function != "linear"
        and layer == Activation(function=layer.function, slope=layer.slope)
    )


def _extended(linear: Linear, following: Layer) -> Linear | None:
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


def in_order(operations: Sequence[ImportedLayer], output: int) -> list[ImportedLayer]:
    """Those that lead to the output, branch by branch, with the shortcut of a sum after its longer path.

    The order follows from the wiring alone, so a model and the one built from its spec have the same.
    """
    depths, inputs = {INPUT: 0}, {}
    for index, (layer, sources, _) in enumerate(operations):
        depths[index] = 1 + max(depths[source] for source in sources)
        swapped = isinstance(layer, Add) and len(sources) == 2 and depths[sources[0]] < depths[sources[1]]
        inputs[index] = sources[::-1] if swapped else sources
    places, stack = {INPUT: INPUT}, [output]
    result: list[ImportedLayer] = []
    while stack:
        index = stack.pop()
        if index in places:
            continue
        if missing := [source for source in inputs[index] if source not in places]:
            stack += [index, *reversed(missing)]
        else:
            places[index] = len(result)
            result.append(operations[index]._replace(inputs=tuple(places[i] for i in inputs[index])))
    return result
