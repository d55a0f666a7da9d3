"""Weights from HDF5, in both of Keras's layouts: by name in `.h5`, and by class in `.keras`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from cnnspec.importing.keras_graph import LayerPath
from cnnspec.importing.pairing import WEIGHTED
from cnnspec.importing.sources import ModelError
from cnnspec.importing.stored import Stored, by_layer, check_size, layers_of, name_of


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()


_RANKS = ("", "1D", "2D", "3D")
_CLASSES = {_snake_case(kind + rank): kind + rank for kind in (*WEIGHTED, "Normalization") for rank in _RANKS}


def hdf5_layers(source: Path | IO[bytes], name: Path, model: dict[str, Any] | None) -> list[Stored]:
    with h5py.File(source, "r") as file:
        reader = _Reader(file, name)
        root = file.get("model_weights", file)
        is_by_name = "layer_names" in root.attrs or "layer_names0" in root.attrs
        return list(reader.by_name(root, model) if is_by_name else reader.by_class(model))


class _Reader:
    def __init__(self, file: Any, name: Path) -> None:
        self._file, self._name, self._size = file, name, 0
        links: list[tuple[bytes, int]] = []
        file.id.links.visit(lambda link, info: links.append((link, info.type)), info=True)
        # Checked before any is followed, since a link can lead to any file on this machine.
        if any(kind != h5py.h5l.TYPE_HARD for _, kind in links):
            raise ModelError(f"{name} has an HDF5 link, which Keras never writes; it is not followed")
        self._links = [link.decode() for link, _ in links]

    def _array(self, dataset: Any) -> np.ndarray:
        if dataset.external or dataset.is_virtual:
            raise ModelError(f"{self._name} keeps `{dataset.name}` in another file, which is not read")
        if dataset.dtype.kind not in "fiub":
            raise ModelError(f"`{dataset.name}` in {self._name} is not an array of plain numbers")
        self._size += dataset.size * dataset.dtype.itemsize
        check_size(self._size, self._name)
        return np.asarray(dataset[()])

    def by_name(self, root: Any, model: dict[str, Any] | None) -> Iterator[Stored]:
        layers = {name_of(layer): layer for layer in layers_of(model) or ()}
        for name in _names(root, "layer_names"):
            group, layer = root[name], layers.get(name)
            weights = [(weight, self._array(group[weight])) for weight in _names(group, "weight_names")]
            if layer and layers_of(layer) is None:
                yield Stored((name,), str(layer["class_name"]), [array for _, array in weights])
            else:
                yield from by_layer(weights, layer, (name,))

    def by_class(self, model: dict[str, Any] | None) -> Iterator[Stored]:
        owners: dict[LayerPath, Any] = {}
        for link in self._links:
            # Keras 2.13 has another word for the layers, and on Windows it joins with a backslash.
            *parts, last = re.split(r"[/\\]", link.replace("_layer_checkpoint_dependencies", "layers"))
            if last == "vars" and parts and parts[0] not in ("optimizer", "metrics"):
                owners[tuple(parts)] = self._file[link]
        members = defaultdict[tuple[LayerPath, str], list[LayerPath]](list)
        for place in sorted(owners, key=lambda place: _numbered(place[-1])):
            members[place[:-1], _numbered(place[-1])[0]].append(place)
        known = dict(_described(model, (), (), members))
        places = [place for series in members.values() for place in series if place not in known]
        for place in [*known, *places]:
            group, kind = owners[place], _numbered(place[-1])[0]
            arrays = [self._array(group[str(index)]) for index in range(len(group))]
            if place in known:
                yield Stored(*known[place], arrays)
            else:
                path = tuple(part for part in place if part != "layers")
                yield Stored(path, _CLASSES.get(kind, ""), arrays, (place[:-1], kind))


def _names(group: Any, key: str) -> list[str]:
    """A list of names, which Keras splits over numbered attributes if it is long."""
    keys = (
        [key] if key in group.attrs else takewhile(group.attrs.__contains__, (f"{key}{n}" for n in count()))
    )
    return [n.decode() if isinstance(n, bytes) else str(n) for each in keys for n in group.attrs[each]]


def _numbered(name: str) -> tuple[str, int]:
    kind, _, number = name.rpartition("_")
    return (kind, int(number)) if number.isdecimal() else (name, 0)


def _described(
    model: dict[str, Any] | None,
    place: LayerPath,
    path: LayerPath,
    members: dict[tuple[LayerPath, str], list[LayerPath]],
) -> Iterator[tuple[LayerPath, tuple[LayerPath, str]]]:
    """Each layer's place in the file, with its path and class. Keras numbers the layers of each class."""
    layers, counts = layers_of(model) or [], Counter[str]()
    kinds = [_snake_case(layer["class_name"]) for layer in layers]
    totals = Counter(kinds)
    for layer, kind in zip(layers, kinds, strict=True):
        filed = members.get(((*place, "layers"), kind), [])
        number, counts[kind] = counts[kind], counts[kind] + 1
        # Keras 2.13 skips numbers; otherwise one is missing only for a layer that was not saved here.
        if len(filed) == totals[kind]:
            filed = [filed[number]]
        else:
            filed = [own for own in filed if _numbered(own[-1])[1] == number]
        for own in filed:
            yield own, ((*path, name_of(layer)), str(layer["class_name"]))
            yield from _described(layer, own, (*path, name_of(layer)), members)
