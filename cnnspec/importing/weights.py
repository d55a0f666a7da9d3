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
    """Copies the weights of one Keras model into another of the same architecture.

    Layers are paired by their places in the graph, so their names and their order may differ.

    Args:
        source: The model to read, such as one that `from_keras` imported.
        target: The model to change, such as one that `compile` built.

    Raises:
        UsageError: One of them is not a Keras model.
        CnnspecError: A layer with weights has no match, or `from_keras` could not read a model. `target` is
            then unchanged.

    >>> source = cnnspec.compile("input 4; dense 3")
    >>> target = cnnspec.compile(cnnspec.from_keras(source))
    >>> cnnspec.copy_weights(source, target)
    >>> target.get_weights()[0].tolist() == source.get_weights()[0].tolist()
    True
    """
    if not (hasattr(source, "get_layer") and hasattr(target, "get_layer")):
        raise UsageError("`copy_weights` takes two Keras models; `cnnspec.compile` builds one from a spec")
    with reading_an_architecture():
        graphs = [KerasGraph(architecture(model)) for model in (source, target)]
        shapes = [graph.input_shape for graph in graphs if graph.input_shape and all(graph.input_shape)]
        owners = []
        for graph in graphs:
            is_open = not (graph.input_shape and all(graph.input_shape))
            translation = Translation(graph, shapes[0] if shapes and is_open else None, weights_only=True)
            layers = fused(translation.layers, translation.output)
            owners.append([path for imported in layers for path in imported.owners])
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
    """Drops leading sides of 1, so that a `Dense` kernel matches that of the 1x1 convolution it became."""
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    return tuple(shape)
