"""Weights from the shards that a TF.js layers model lists in its `model.json`."""

from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from cnnspec.importing.sources import ModelError
from cnnspec.importing.stored import Stored, by_layer, check_size

_TYPES = {"float32": "<f4", "float16": "<f2", "int32": "<i4", "uint16": "<u2", "uint8": "u1", "bool": "?"}


def tfjs_layers(path: Path, manifest: list[dict[str, Any]], model: dict[str, Any] | None) -> list[Stored]:
    shards = [[_shard(path, name) for name in group["paths"]] for group in manifest]
    check_size(sum(shard.stat().st_size for group in shards for shard in group), path)
    weights = [
        weight
        for group, files in zip(manifest, shards, strict=True)
        for weight in _unpacked(b"".join(file.read_bytes() for file in files), group["weights"], path)
    ]
    return by_layer(weights, model, ())


def _shard(path: Path, name: str) -> Path:
    shard = (path.parent / name).resolve()
    if not shard.is_relative_to(path.parent.resolve()):
        raise ModelError(f"{path} lists the shard `{name}`, which is outside its folder and is not read")
    if not shard.is_file():
        raise ModelError(f"{path} needs the shard `{name}` beside it")
    return shard


def _unpacked(content: bytes, entries: list[dict[str, Any]], path: Path) -> Iterator[tuple[str, np.ndarray]]:
    packings = [entry.get("quantization") or entry for entry in entries]
    types = [np.dtype(_TYPES[packing["dtype"]]) for packing in packings]
    sizes = [prod(map(int, e["shape"])) * stored.itemsize for e, stored in zip(entries, types, strict=True)]
    if sum(sizes) != len(content) or min(sizes, default=0) < 0:
        raise ModelError(
            f"{path} lists {sum(sizes):,} bytes of weights, but its shards have {len(content):,}"
        )
    start = 0
    for entry, packing, stored, size in zip(entries, packings, types, sizes, strict=True):
        array = np.frombuffer(content, stored, size // stored.itemsize, start).reshape(entry["shape"])
        if "scale" in packing:
            array = array * float(packing["scale"]) + float(packing["min"])
        yield entry["name"], array.astype(_TYPES[entry["dtype"]])
        start += size
