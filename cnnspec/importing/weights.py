"""Copies weights between Keras models of one architecture, whatever their layers' names and order."""

from functools import reduce
from itertools import zip_longest
from typing import Any

from cnnspec.errors import UsageError
from cnnspec.importing.convert import reading_an_architecture
from cnnspec.importing.fusing import fused
from cnnspec.importing.keras_graph import KerasGraph
from cnnspec.importing.sources import ModelError, architecture
from cnnspec.importing.translate import Translation


def copy_weights(source: Any, target: Any) -> None:
    """Pairs the layers by their places in the graph. On a mismatch, `target` stays as it was."""
    if not (hasattr(source, "get_layer") and hasattr(target, "get_layer")):
        raise UsageError("`copy_weights` takes two Keras models; `cnnspec.compile` builds one from a spec")
    with reading_an_architecture():
        graphs = [KerasGraph(architecture(model)) for model in (source, target)]
        shapes = [graph.input_shape for graph in graphs if graph.input_shape and all(graph.input_shape)]
        owners = []
        for graph in graphs:
            is_open = not (graph.input_shape and all(graph.input_shape))
            translation = Translation(graph, shapes[0] if shapes and is_open else None, weights_only=True)
            operations = fused(translation.operations, translation.output)
            owners.append([path for operation in operations for path in operation.owners])
    copies = []
    for old_path, new_path in zip_longest(*owners):
        if not (old_path and new_path):
            raise ModelError(f"the layer `{'/'.join(old_path or new_path)}` has no match in the other model")
        old, new = _layer(source, old_path), _layer(target, new_path)
        values, shapes = old.get_weights(), [tuple(weight.shape) for weight in new.weights]
        if [_squeezed(value.shape) for value in values] != list(map(_squeezed, shapes)):
            raise ModelError(
                f"`{'/'.join(old_path)}` has weights of {[value.shape for value in values]},",
                f"but its match `{'/'.join(new_path)}` has {shapes}",
            )
        copies.append((new, [value.reshape(shape) for value, shape in zip(values, shapes, strict=True)]))
    for layer, values in copies:
        layer.set_weights(values)
        if hasattr(layer, "finalize_state"):  # `Normalization` computes with a copy of its weights.
            layer.finalize_state()


def _layer(model: Any, path: tuple[str, ...]) -> Any:
    return reduce(lambda owner, name: owner.get_layer(name), path, model)


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A `Dense` on a map becomes a 1x1 convolution, whose kernel has more axes in front."""
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    return tuple(shape)
