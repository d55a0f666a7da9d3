"""Copies weights between Keras models of one architecture, whatever their layers' names and order."""

from contextlib import suppress
from functools import reduce
from typing import Any

from cnnspec.errors import UsageError
from cnnspec.importing.convert import reading_an_architecture
from cnnspec.importing.keras_graph import KerasGraph, LayerCall, LayerPath
from cnnspec.importing.pairing import fits, paired, places_in
from cnnspec.importing.sources import ModelError, architecture
from cnnspec.shapes import Shape


def copy_weights(source: Any, target: Any) -> None:
    """Copies the weights of one Keras model into another of the same architecture.

    Layers are paired by their places in the graph, so their names and their order may differ.

    Args:
        source: The model to read, such as one that `from_keras` imported.
        target: The model to change, such as one that `compile` built.

    Raises:
        UsageError: One of them is not a Keras model.
        CnnspecError: A layer with weights has no match, or a model's wiring cannot be read. `target` is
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
        calls = [KerasGraph(architecture(model)).calls for model in (source, target)]
        old, new = (_weighted(model, own) for model, own in zip((source, target), calls, strict=True))
        pairs = paired(places_in(calls[1], _shapes(new)), places_in(calls[0], _shapes(old)))
    taken = set(pairs.values())
    if alone := [path for path in old if path not in taken] + [path for path in new if path not in pairs]:
        raise ModelError(f"the layer `{'/'.join(alone[0])}` has no match in the other model")
    for path, values in new.items():
        have, wanted = ([value.shape for value in arrays] for arrays in (old[pairs[path]], values))
        if not fits(have, wanted):
            raise ModelError(
                f"`{'/'.join(pairs[path])}` has weights of {have},",
                f"but its match `{'/'.join(path)}` has {wanted}",
            )
    for path, values in new.items():
        layer = _layer(target, path)
        layer.set_weights([a.reshape(b.shape) for a, b in zip(old[pairs[path]], values, strict=True)])
        if hasattr(layer, "finalize_state"):  # `Normalization` computes with a copy of its weights.
            layer.finalize_state()


def _layer(model: Any, path: LayerPath) -> Any:
    return reduce(lambda owner, name: owner.get_layer(name), path, model)


def _weighted(model: Any, calls: list[LayerCall]) -> dict[LayerPath, list[Any]]:
    found = {}
    for call in calls:
        with suppress(ValueError):  # An operation, such as `x + y`, is no layer.
            found[call.path] = _layer(model, call.path).get_weights()
    return {path: values for path, values in found.items() if values}


def _shapes(weights: dict[LayerPath, list[Any]]) -> dict[LayerPath, list[Shape]]:
    return {path: [value.shape for value in values] for path, values in weights.items()}
