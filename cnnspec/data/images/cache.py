"""Decodes image files once, into a cache that notices changed files and that training streams from.

A cache file is every image's fitted pixels, then one record an image, then a trailer with a checksum. It is
only ever followed by a new one, so a process that has it open is not disturbed.
"""

import math
import os
import struct
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from xxhash import xxh3_64, xxh3_64_intdigest, xxh3_128_hexdigest

from cnnspec.data.images.reading import Purpose, read_images
from cnnspec.data.resize import Fit
from cnnspec.data.samples import CHUNK_BYTES, Array, ImageFiles, Progress
from cnnspec.data.similarity.thumbnails import THUMBNAIL_BYTES
from cnnspec.data.storage import (
    FileRows,
    Stored,
    forget_earlier_editions,
    forget_unused,
    latest_edition,
    next_edition,
    room_for,
)
from cnnspec.data.values import RANGE, Depth
from cnnspec.files import replacing
from cnnspec.shapes import Shape

_VERSION = 3
"""Raise it when decoding, fitting or thumbnails give other values."""
_RECORD = np.dtype(
    [
        ("stamp", "<u8"),
        ("key", "<u8"),
        ("identity", "<u8"),
        ("size", "<u4", 3),
        ("read", "?"),
        ("reduced", "?"),
        ("range", RANGE),
        ("thumbnail", "u1", THUMBNAIL_BYTES),
    ]
)
_TRAILER = struct.Struct("<QQ")
"""The bytes of one value, and the checksum of all that comes before the trailer."""
_TYPES: dict[int, np.dtype[Any]] = {1: np.dtype(np.uint8), 4: np.dtype(np.float32)}


@dataclass(frozen=True)
class _Cached:
    rows: FileRows
    records: Array


def store_images(
    files: ImageFiles, shape: Shape, fit: Fit, split: str, progress: Progress | None, *, quick: bool
) -> Stored:
    """`quick` lets JPEGs be decoded at a reduced size, which changes their pixels slightly."""
    purpose: Purpose = "training" if quick else "scoring"
    identity = repr((_VERSION, str(files.root.resolve()), split, shape, fit, purpose))
    path = room_for(0) / f"{xxh3_128_hexdigest(identity.encode())}.pixels"
    stamps = np.fromiter((_stamp(files.root, name) for name in files.names), np.uint64, len(files))
    with FileLock(path.with_suffix(".lock")):
        cached, unreadable = _open(edition := latest_edition(path), shape), None
        if cached and np.array_equal(cached.records["stamp"], stamps):
            unreadable = _still_unreadable(files, cached.records, shape, fit)
        if cached is None or unreadable is None:
            forget_unused(path.parent)
            edition = next_edition(path)
            writer = _Writer(
                edition, files, stamps, shape, fit, purpose, f"Decoding {split} images", progress
            )
            cached, unreadable = writer.rewrite(cached), writer.unreadable
        os.utime(edition)
        forget_earlier_editions(path)
    records = cached.records
    hashes, looks = (records["key"], records["identity"]), (records["range"], records["thumbnail"])
    return Stored(cached.rows, *hashes, *looks, len(shape), unreadable, records["size"], records["reduced"])


def _stamp(root: Path, name: str) -> int:
    """Differs whenever the file does: its change time moves even if its modification time is put back."""
    try:
        status = os.stat(os.path.join(root, name))  # noqa: PTH116, PTH118 - Path is slow
    except OSError:
        return 0
    facts = (name, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return xxh3_64_intdigest(repr(facts).encode())


def _open(path: Path, shape: Shape) -> _Cached | None:
    """None if the file is absent or damaged."""
    content = path.stat().st_size - _TRAILER.size if path.is_file() else 0
    if content <= 0:
        return None
    digest = xxh3_64()
    with path.open("rb") as file:
        for start in range(0, content, CHUNK_BYTES):
            digest.update(file.read(min(CHUNK_BYTES, content - start)))
        value_bytes, checksum = _TRAILER.unpack(file.read())
    count, rest = divmod(content, math.prod(shape) * value_bytes + _RECORD.itemsize)
    if checksum != digest.intdigest() or value_bytes not in _TYPES or rest:
        return None
    records = np.fromfile(path, _RECORD, count, offset=content - count * _RECORD.itemsize)
    return _Cached(FileRows(path.open("rb", buffering=0), shape, _TYPES[value_bytes]), records)


def _still_unreadable(files: ImageFiles, records: Array, shape: Shape, fit: Fit) -> dict[int, str] | None:
    """Tries the failed files again, since the fault may have passed. None if one can now be read."""
    failed = np.flatnonzero(~records["read"]).tolist()
    results = zip(failed, read_images(files, failed, shape, fit), strict=True)
    reasons = {index: result for index, result in results if isinstance(result, str)}
    return reasons if len(reasons) == len(failed) else None


@dataclass
class _Writer:
    path: Path
    files: ImageFiles
    stamps: Array
    shape: Shape
    fit: Fit
    purpose: Purpose
    label: str
    progress: Progress | None
    unreadable: dict[int, str] = field(default_factory=dict)

    def rewrite(self, old: _Cached | None) -> _Cached:
        """Copies the rows of unchanged files and decodes the others."""
        with replacing(self.path, label="cache") as draft:
            # Bytes serve until the first deeper image, which starts the file again.
            for dtype in _TYPES.values():
                if (records := self._write(draft, old, dtype)) is not None:
                    break
            if old:
                old.rows.close()  # Windows removes no file that is open.
        assert records is not None
        return _Cached(FileRows(self.path.open("rb", buffering=0), self.shape, dtype), records)

    def _write(self, path: Path, old: _Cached | None, dtype: np.dtype[Any]) -> Array | None:
        """The records, or None if some image does not fit in `dtype`."""
        shape, stamps, done = self.shape, self.stamps.tolist(), 0
        before = old.records if old else np.zeros(0, _RECORD)
        known = {int(before["stamp"][row]): row for row in np.flatnonzero(before["read"]).tolist()}
        changed = [index for index, stamp in enumerate(stamps) if stamp not in known]
        records, digest = np.zeros(len(stamps), _RECORD), xxh3_64()
        path.unlink(missing_ok=True)
        room_for(len(stamps) * (math.prod(shape) * dtype.itemsize + _RECORD.itemsize))
        pictures = read_images(self.files, changed, shape, self.fit, self.purpose)
        with path.open("wb") as file, closing(pictures):
            for index, stamp in enumerate(stamps):
                if old and stamp in known:
                    records[index], pixels = before[known[stamp]], old.rows[np.array([known[stamp]])]
                elif isinstance(picture := next(pictures), str):
                    self.unreadable[index], records["stamp"][index] = picture, stamp
                    pixels = np.zeros(shape, dtype)
                else:
                    pixels = picture.pixels
                    hashes = (stamp, picture.key, xxh3_64_intdigest(pixels.tobytes()))
                    looks = (picture.reduced, picture.range[0], picture.thumbnail)
                    records[index] = (*hashes, picture.size, True, *looks)
                if dtype == np.uint8 and records["range"]["depth"][index] != Depth.BYTE:
                    return None
                content = pixels.astype(dtype, copy=False).tobytes()
                file.write(content)
                digest.update(content)
                done += stamp not in known
                if self.progress and stamp not in known and (done % 32 == 0 or done == len(changed)):
                    self.progress(self.label, done, len(changed))
            digest.update(records.data)
            file.write(records.data)
            file.write(_TRAILER.pack(dtype.itemsize, digest.intdigest()))
        return records
