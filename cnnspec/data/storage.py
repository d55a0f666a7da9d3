"""Fitted samples, kept in memory or in a file, and gathered by index either way."""

import math
import os
import shutil
import tempfile
import threading
import time
import weakref
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from io import BufferedIOBase, RawIOBase
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import platformdirs

from cnnspec.data.samples import Array
from cnnspec.errors import DataError
from cnnspec.files import PARTIAL
from cnnspec.shapes import Shape

MEMORY_BYTES = 256 << 20
"""An array larger than this is streamed from the disk."""
_KEPT_SECONDS = 30 * 24 * 3600


class FileRows:
    """Rows at the start of an open file, which this closes when it is dropped.

    They are read, not mapped: mapped pages would count as the process's memory.
    """

    def __init__(self, file: RawIOBase | BufferedIOBase, shape: Shape, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self._file, self._shape, self._lock = file, shape, threading.Lock()
        self.close = weakref.finalize(self, file.close)

    def __getitem__(self, indices: Array) -> Array:
        rows = np.empty((len(indices), math.prod(self._shape)), self.dtype)
        with self._lock:
            for row, index in zip(rows, indices.tolist(), strict=True):
                self._file.seek(index * row.nbytes)
                if self._file.readinto(row.data) != row.nbytes:
                    raise DataError(f"a file in {cache_folder()} was cut short while in use; run again")
        return rows.reshape(-1, *self._shape)


class Rows(Protocol):
    """An array, or what gathers rows as one does."""

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, indices: Array, /) -> Array: ...


@dataclass(frozen=True)
class Stored:
    """One part of the data, decoded and fitted."""

    rows: Rows
    keys: Array
    """A 64-bit hash of each sample as the user has it, whatever it was fitted to."""
    identities: Array
    """Equal for identical samples, though their files differ."""
    ranges: Array
    """Each sample's `values.RANGE`, before it was fitted."""
    thumbnails: Array
    rank: int
    """The number of axes that a sample had when its thumbnail was made."""
    unreadable: Mapping[int, str] = field(default_factory=dict)
    sizes: Array | None = None
    """Each image file's height, width and channels."""
    reduced: Array | None = None
    """Whether each image file was decoded at a reduced size."""

    @property
    def usable(self) -> Array:
        return np.delete(np.arange(len(self.keys)), list(self.unreadable))


def cache_folder() -> Path:
    chosen = os.environ.get("CNNSPEC_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("cnnspec") / "decoded"


def room_for(size: int) -> Path:
    """The cache folder, once it is known to have room."""
    folder = cache_folder()
    way_out = "set CNNSPEC_CACHE to another folder"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise DataError(f"cannot write decoded data to {folder} ({error.strerror}); {way_out}") from None
    free = shutil.disk_usage(folder).free
    if size > free:
        raise DataError(
            f"the decoded data needs {size / 1e6:,.0f} MB but {folder} has {free / 1e6:,.0f} MB free; "
            f"use a smaller `input`, or {way_out}"
        )
    return folder


def forget_unused(folder: Path) -> None:
    # The folder may be one that the user chose, so only names of our own making are touched.
    for prefix, suffix in (
        ("", "pixels"),
        ("", "[0-9]*.pixels"),
        ("", "pairs"),
        ("", "features"),
        ("", "unpacked"),
        (f"{PARTIAL}cache-", "pixels"),
        (f"{PARTIAL}cache-", "[0-9]*.pixels"),
        (f"{PARTIAL}cache-", "unpacked"),
    ):
        for path in folder.glob(f"{prefix}{'[0-9a-f]' * 32}.{suffix}"):
            with suppress(FileNotFoundError, PermissionError):  # Windows removes no file that is open.
                if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                    _remove(path)


def _editions(path: Path) -> list[Path]:
    """The files `STEM.N.SUFFIX`, the oldest first."""
    return sorted(
        path.parent.glob(f"{path.stem}*{path.suffix}"), key=lambda each: (len(each.name), each.name)
    )


def latest_edition(path: Path) -> Path:
    """A cache file is followed by a new edition, since Windows replaces none that a run is reading."""
    return (_editions(path) or [path])[-1]


def next_edition(path: Path) -> Path:
    number = latest_edition(path).stem.partition(".")[2]
    return path.with_suffix(f".{int(number or 0) + 1}{path.suffix}")


def forget_earlier_editions(path: Path) -> None:
    for earlier in _editions(path)[:-1]:
        with suppress(FileNotFoundError, PermissionError):  # A later run removes one that is still open.
            earlier.unlink()


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def keep_rows(chunks: Iterable[Array], count: int, shape: Shape, dtype: np.dtype[Any]) -> Rows:
    size = count * math.prod(shape) * dtype.itemsize
    if size <= MEMORY_BYTES:
        rows, start = np.empty((count, *shape), dtype), 0
        for chunk in chunks:
            rows[start : start + len(chunk)] = chunk
            start += len(chunk)
        return rows
    file = tempfile.TemporaryFile(dir=room_for(size))  # noqa: SIM115 - FileRows closes it
    kept = FileRows(file, shape, dtype)
    for chunk in chunks:
        file.write(np.ascontiguousarray(chunk, dtype).data)
    return kept
