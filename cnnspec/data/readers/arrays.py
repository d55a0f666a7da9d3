"""Reads arrays: those that a program passes, and `.npz` and `.npy` files. Never unpickles."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from cnnspec.data.samples import (
    Array,
    ArraySamples,
    RawDataset,
    RawSplit,
    SplitName,
    read_chunks,
    split_named,
    words_of,
)
from cnnspec.errors import DataError
from cnnspec.text import listed

_SAMPLE_WORDS = {"x", "images", "image", "imgs", "img", "features", "inputs", "volumes", "signals", "data"}
_MASK_WORDS = {"masks", "mask"}
_LABEL_WORDS = {"y", "labels", "label", "targets", "target", *_MASK_WORDS}
_FORMS = "(x, y), ((x_train, y_train), (x_test, y_test)), or a dict with x_train, y_train, x_test and y_test"

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


def read_arrays(source: Any) -> RawDataset:
    if isinstance(source, tuple | list) and len(source) in (2, 3) and all(map(_is_pair, source)):
        splits = ("train", "test") if len(source) == 2 else ("train", "val", "test")
        source = {
            f"{role}_{split}": array
            for split, pair in zip(splits, source, strict=True)
            for role, array in zip("xy", pair, strict=True)
        }
    elif isinstance(source, tuple | list) and len(source) == 2:
        source = {"x": source[0], "y": source[1]}
    elif isinstance(source, np.ndarray):
        source = {"x": source}
    if not isinstance(source, Mapping):
        raise DataError(f"data is a name, a path or arrays given as {_FORMS}; got {type(source).__name__}")
    return _paired(
        "the data",
        [str(key) for key in source],
        lambda key: ArraySamples.of(as_array(source[key], key), key),
        lambda key: as_array(source[key], key),
    )


def read_npz(path: Path) -> RawDataset:
    @contextmanager
    def member(name: str) -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(path) as archive, archive.open(name) as file:
            yield file

    with _readable(str(path)), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
    return _read_saved(path, {name.removesuffix(".npy"): partial(member, name) for name in names})


def read_npy(paths: Sequence[Path]) -> RawDataset:
    """One file of samples alone, or files named like the keys of an `.npz`."""

    def opened(path: Path) -> IO[bytes]:
        return path.open("rb")

    openers: dict[str, Opener] = {path.stem: partial(opened, path) for path in paths}
    if len(paths) == 1:
        return RawDataset({"train": RawSplit(_saved_samples(paths[0].name, openers[paths[0].stem]), None)})
    return _read_saved(paths[0].parent, openers)


def as_array(value: Any, origin: str) -> Array:
    try:
        return np.asarray(value)
    except ValueError:
        raise DataError(f"the samples of {origin} differ in size; give them all one shape") from None


def _is_pair(value: Any) -> bool:
    return (
        isinstance(value, tuple | list)
        and len(value) == 2
        and all(hasattr(v, "__len__") for v in value)
        and not isinstance(value[0], str)
    )


def _read_saved(path: Path, openers: Mapping[str, Opener]) -> RawDataset:
    return _paired(
        str(path),
        list(openers),
        lambda key: _saved_samples(f"{path.name}:{key}", openers[key]),
        lambda key: _saved_array(f"{path.name}:{key}", openers[key]),
    )


def _paired(
    origin: str,
    keys: Sequence[str],
    samples_at: Callable[[str], ArraySamples],
    array_at: Callable[[str], Array],
) -> RawDataset:
    sample_keys: dict[SplitName, str] = {}
    # Beside labels, masks are something else about the samples.
    has_labels = any(set(words_of(key)) & (_LABEL_WORDS - _MASK_WORDS) for key in keys)
    keys = [key for key in keys if not (has_labels and set(words_of(key)) & _MASK_WORDS)]
    label_keys: dict[SplitName, str] = {}
    for key in keys:
        words = set(words_of({"arr_0": "x", "arr_1": "y"}.get(key, key) if len(keys) <= 2 else key))
        if words & {"names", "name", "ids", "id"} or not words & (_LABEL_WORDS | _SAMPLE_WORDS):
            continue
        role = label_keys if words & _LABEL_WORDS else sample_keys
        split = split_named(key) or "train"
        if split in role:
            raise DataError(f"{origin} has both `{role[split]}` and `{key}`; keep the one that is meant")
        role[split] = key
    if not sample_keys:
        raise DataError(
            f"{origin} has {listed(keys) or 'no arrays'}, and none is named as samples; use the keys "
            "x_train, y_train, x_test and y_test, or train_images and train_labels, or x and y"
        )
    parts = {}
    for split, key in sample_keys.items():
        samples, labels, maps = samples_at(key), None, None
        if split in label_keys:
            with suppress(DataError):  # Text, or one number a sample.
                maps = found if len((found := samples_at(label_keys[split])).shape) > 1 else None
            labels = np.atleast_1d(array_at(label_keys[split])) if maps is None else None
            if (count := len(maps or ()) if labels is None else len(labels)) != len(samples):
                raise DataError(
                    f"`{key}` has {len(samples):,} samples but `{label_keys[split]}` has {count:,} "
                    f"labels in {origin}; the first axis of both must count the samples"
                )
        others = [k for k in keys if k not in (*sample_keys.values(), *label_keys.values())]
        own = [key for key in others if (split_named(key) or "train") == split]
        parts[split] = RawSplit(
            samples, labels, _columns(own, array_at, len(samples)), label_keys.get(split, ""), maps=maps
        )
    reading = {"sample": f"each row of {listed(sample_keys.values())}", "target": listed(label_keys.values())}
    return RawDataset(parts, reading=reading | ({"split": "the arrays' names"} if len(parts) > 1 else {}))


def _columns(keys: Sequence[str], array_at: Callable[[str], Array], count: int) -> dict[str, list[str]]:
    """The other arrays that have one value a sample. `subject_train` is the column `subject`."""
    columns = {}
    for key in keys:
        with suppress(DataError):  # What cannot be read is no column.
            if (values := array_at(key)).shape in ((count,), (count, 1)):
                heading = "_".join(word for word in words_of(key) if not split_named(word))
                columns[heading or key] = list(map(str, values.ravel().tolist()))
    return columns


@contextmanager
def _readable(origin: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise DataError(f"{origin} is damaged or was not saved by NumPy ({error})") from None


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _saved_array(origin: str, opener: Opener) -> Array:
    with _readable(origin), opener() as file:
        if _header(file)[2].hasobject:
            raise DataError(
                f"{origin} is an object array, which is never unpickled because that could run code; "
                "save it as numbers, or as text with `.astype(str)`"
            )
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def _saved_samples(origin: str, opener: Opener) -> ArraySamples:
    with _readable(origin), opener() as file:
        shape, column_major, dtype = _header(file)
    if column_major or dtype.hasobject or not shape:
        return ArraySamples.of(_saved_array(origin, opener), origin)

    def chunks() -> Iterator[Array]:
        with _readable(origin), opener() as file:
            _header(file)
            yield from read_chunks(file, origin, shape[0], shape[1:], dtype)

    return ArraySamples(origin, shape[0], shape[1:], dtype, chunks)
