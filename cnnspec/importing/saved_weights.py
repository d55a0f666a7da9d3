"""The weights in a Keras or TF.js file, read as data, and which of a network's layers they belong to."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cnnspec.compiler.lower import lower
from cnnspec.compiler.network import Network
from cnnspec.importing.convert import reading_an_architecture
from cnnspec.importing.hdf5_weights import hdf5_layers
from cnnspec.importing.keras_graph import INPUT, KerasGraph, LayerCall, LayerPath
from cnnspec.importing.ordering import paired_in_order
from cnnspec.importing.pairing import WEIGHTED, fits, paired, places_in
from cnnspec.importing.sources import (
    HDF5_START,
    ZIP_START,
    ModelError,
    NoArchitecture,
    architecture,
    model_file,
    reading,
)
from cnnspec.importing.stored import Stored, check_size
from cnnspec.importing.tfjs_weights import tfjs_layers
from cnnspec.ir import program
from cnnspec.ir.graph import Node
from cnnspec.layers.base import Weight
from cnnspec.layers.keras_config import KerasConfig
from cnnspec.layers.linear import Linear

_WEIGHTS_MEMBER = "model.weights.h5"


class SavedLayer(NamedTuple):
    name: str
    """With its nesting, such as `base/conv1`."""
    kind: str
    """Keras's class name, or empty if the file does not say."""
    arrays: list[np.ndarray]
    """In the order of Keras's `layer.weights`."""


def saved_layers(path: Path) -> list[SavedLayer]:
    """The file's layers that have weights. Raises ModelError if it cannot be read."""
    return [SavedLayer("/".join(layer.path), layer.kind, layer.arrays) for layer in _read(path)[1]]


def matched_weights(path: Path, network: Network) -> dict[str, list[np.ndarray]]:
    """By node name, arrays in the order and shapes of `node.weights`. A node in any doubt is left out."""
    model, stored = _read(path)
    calls, parts = _calls(network)
    shapes = {
        step: [weight.shape for weight in own] for steps in parts.values() for step, own in steps.items()
    }
    arrays = {layer.path: layer.arrays for layer in stored}
    if model is None:
        pairs = paired_in_order(calls, shapes, stored)
    else:
        with reading_an_architecture():
            theirs = KerasGraph(model).calls
            their_shapes = {path: [array.shape for array in own] for path, own in arrays.items()}
            pairs = paired(places_in(calls, shapes), places_in(theirs, their_shapes))
    matched = {}
    for node in network.layers:
        steps = parts.get(node.name, {})
        if steps and all(pairs.get(step) in arrays for step in steps):
            found = _with_the_bias_of(node, [array for step in steps for array in arrays[pairs[step]]])
            if fits([array.shape for array in found], [weight.shape for weight in node.weights]):
                matched[node.name] = [
                    array.reshape(weight.shape).astype(np.float32 if array.dtype.kind == "f" else array.dtype)
                    for array, weight in zip(found, node.weights, strict=True)
                ]
    return matched


def _read(path: Path) -> tuple[dict[str, Any] | None, list[Stored]]:
    path = model_file(path)
    try:
        model = architecture(path)
    except NoArchitecture:
        model = None
    try:
        with reading(path):
            stored = [layer for layer in _stored(path, model) if layer.arrays]
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        detail = f"{type(error).__name__}: {str(error)[:100]}"
        raise ModelError(f"the weights in {path} are damaged, or not from Keras ({detail})") from error
    if not stored:
        raise ModelError(f"{path} holds no weights of Keras layers")
    return model, stored


def _stored(path: Path, model: dict[str, Any] | None) -> list[Stored]:
    with path.open("rb") as stream:
        start = stream.read(len(HDF5_START))
    if start == HDF5_START:
        return hdf5_layers(path, path, model)
    if start.startswith(ZIP_START):
        with zipfile.ZipFile(path) as archive:
            if _WEIGHTS_MEMBER not in archive.namelist():
                return []
            size = archive.getinfo(_WEIGHTS_MEMBER).file_size
            check_size(size, path)
            with archive.open(_WEIGHTS_MEMBER) as member:
                return hdf5_layers(BytesIO(member.read(size)), path, model)
    if path.name == "config.json" and (beside := path.with_name(_WEIGHTS_MEMBER)).is_file():
        return hdf5_layers(beside, beside, model)
    saved = json.loads(path.read_bytes())
    return tfjs_layers(path, saved.get("weightsManifest", []), model) if isinstance(saved, dict) else []


def _calls(network: Network) -> tuple[list[LayerCall], dict[str, dict[LayerPath, Sequence[Weight]]]]:
    """The network as Keras calls, and for each node, which of its calls has which of its weights."""
    steps = lower(network).steps
    indices = {program.INPUT: INPUT} | {step.name: index for index, step in enumerate(steps)}
    calls = [
        LayerCall(
            (step.name,),
            step.call.target.rpartition(".")[2],
            dict(step.call.options),
            tuple(indices[name] for name in step.inputs),
        )
        for step in steps
    ]
    remaining, parts = iter(calls), dict[str, dict[LayerPath, Sequence[Weight]]]()
    for node in network.layers:
        own = list(islice(remaining, len(node.layer.lower(node.input_shape))))
        if isinstance(node.layer, Linear):
            weighted = [call.path for call in own if KerasConfig(call.class_name, {}).kind in WEIGHTED]
            parts[node.name] = dict(zip(weighted, _by_call(node.weights), strict=False))
        elif node.weights:
            parts[node.name] = {(node.name,): node.weights}
    return calls, parts


def _by_call(weights: Sequence[Weight]) -> Iterator[Sequence[Weight]]:
    """A linear statement's weights: those of its map or maps, of its batch norm, and of its PReLU."""
    names = [weight.name for weight in weights]
    firsts = ("kernel", "depthwise_kernel", "gamma" if "gamma" in names else "beta", "alpha")
    starts = [index for index, name in enumerate(names) if name in firsts]
    return (weights[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))


def _with_the_bias_of(node: Node, arrays: list[np.ndarray]) -> list[np.ndarray]:
    """Equal outputs where only one side has a bias: zeros stand in, or a batch norm's mean takes it up."""
    names, arrays = [weight.name for weight in node.weights], list(arrays)
    at = sum(name.endswith("kernel") for name in names)
    if "bias" in names and len(arrays) == len(names) - 1:
        arrays.insert(at, np.zeros(node.weights[at].shape, np.float32))
    elif at and "bias" not in names and "moving_mean" in names and len(arrays) == len(names) + 1:
        bias, mean = arrays.pop(at), names.index("moving_mean")
        if bias.shape != arrays[mean].shape:
            return []
        arrays[mean] = arrays[mean] - bias
    return arrays
