"""Keeps what a fixed function gives for each sample, for every later run that asks the same of it.

A file is a row of records, found by the hash of the sample's values. It is only ever added to, so work that
was cut short is kept, and a process that has the file open is not disturbed.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from xxhash import xxh3_64_intdigest

from cnnspec.data.encoding.arrays import hash_rows
from cnnspec.data.samples import Array
from cnnspec.data.splits.split import Split
from cnnspec.data.storage import FileRows, forget_unused, room_for
from cnnspec.shapes import Shape

Function = Callable[[Iterable[Array]], Iterable[Array]]
"""From chunks of samples to batches of their outputs, in order."""


@dataclass(frozen=True)
class _Rows:
    records: FileRows
    places: Array
    dtype: np.dtype[Any]

    def __getitem__(self, indices: Array) -> Array:
        return np.ascontiguousarray(self.records[self.places[indices]]["values"])


def with_features(
    split: Split,
    name: str,
    shape: Shape,
    function: Function,
    view: Callable[[Array], Array] = lambda rows: rows,
    progress: Callable[[int, int], None] | None = None,
) -> Split:
    """The split with the function's output for each sample's `view`. `name` is a hash of the function."""
    record = np.dtype([("checksum", "<u8"), ("key", "<u8"), ("values", "<f4", shape)])
    keys = np.concatenate([hash_rows(view(rows)) for rows in split.chunks()]).tolist()
    path = room_for(0) / f"{name}.features"
    with FileLock(path.with_suffix(".lock")):
        path.touch()
        known = _places(path, record, set(keys))
        wanted = {key: index for index, key in enumerate(keys) if key not in known}
        if wanted:
            forget_unused(room_for(len(wanted) * record.itemsize))
            batches = function(map(view, split.subset(np.array(list(wanted.values()))).chunks()))
            for done, (key, place) in enumerate(_append(path, record, wanted, batches), 1):
                known[key] = place
                if progress and (done % 8 == 0 or done == len(wanted)):
                    progress(done, len(wanted))
        records = FileRows(path.open("rb", buffering=0), (), record)
    places = np.zeros(len(split.stored.keys), np.intp)
    places[split.positions] = [known[key] for key in keys]
    stored = replace(split.stored, rows=_Rows(records, places, np.dtype(np.float32)))
    return replace(split, shape=shape, stored=stored, factors=np.ones(len(split), np.float32), noise=())


def _places(path: Path, record: np.dtype[Any], keys: set[int]) -> dict[int, int]:
    """Where each of these keys has a sound record."""
    size, places, place = record.itemsize, {}, 0
    with path.open("rb") as file:
        while len(head := file.read(16)) == 16:
            checksum, key = np.frombuffer(head, "<u8").tolist()
            if key in keys and checksum == xxh3_64_intdigest(head[8:] + file.read(size - 16)):
                places[key] = place
            file.seek((place := place + 1) * size)
    return places


def _append(
    path: Path, record: np.dtype[Any], keys: Iterable[int], batches: Iterable[Array]
) -> Iterator[tuple[int, int]]:
    """Gives each record's key and place once it is written."""
    place, one = path.stat().st_size // record.itemsize, np.zeros(1, record)
    os.truncate(path, place * record.itemsize)  # A killed process may have left part of a record.
    with path.open("ab") as file:
        for key, values in zip(keys, (row for batch in batches for row in batch), strict=True):
            one["key"], one["values"] = key, values
            one["checksum"] = xxh3_64_intdigest(one.tobytes()[8:])
            file.write(one.data)
            yield key, place
            place += 1
