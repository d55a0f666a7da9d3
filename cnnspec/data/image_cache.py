"""Decodes image files once, into a cache that notices changed files and that training streams from.

A cache file is every image's fitted pixels, then one record an image. It is only ever replaced whole, so
a process that has it open is not disturbed.
"""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from cnnspec.data.encoding import Encoding
from cnnspec.data.images import read_images
from cnnspec.data.rows import FileRows, Stored, room_for
from cnnspec.data.samples import Array, ImageFiles, Progress
from cnnspec.layers.base import show
from cnnspec.layers.call import Shape

_VERSION = 1
"""Raise it when decoding or fitting gives other pixels."""
_KEPT_SECONDS = 30 * 24 * 3600
_RECORD = np.dtype([("stamp", "<u8"), ("key", "<u8"), ("identity", "<u8"), ("size", "<u4", 3), ("read", "?")])


def store_images(files: ImageFiles, encoding: Encoding, split: str, progress: Progress | None) -> Stored:
    shape = encoding.picture_shape
    purpose = repr((_VERSION, str(files.root.resolve()), split, shape, encoding.fit))
    path = room_for(0) / f"{xxh3_128_hexdigest(purpose.encode())}.pixels"
    stamps = np.fromiter((_stamp(files.root, name) for name in files.names), np.uint64, len(files))
    with FileLock(path.with_suffix(".lock")):
        rows, records = _open(path, shape)
        unreadable = (
            _still_unreadable(files, records, encoding) if np.array_equal(records["stamp"], stamps) else None
        )
        if rows is None or unreadable is None:
            _forget_unused(path.parent)
            unreadable = _rewrite(path, files, stamps, encoding, f"Decoding {split} images", progress)
            rows, records = _open(path, shape)
        os.utime(path)
    assert rows is not None
    return Stored(rows, records["key"], records["identity"], unreadable, records["size"])


def sizes_in_words(sizes: Array) -> str:
    """Such as `32x32x3`, or `12 sizes from 20x30x1 to 480x640x3`."""
    distinct = np.unique(sizes, axis=0)
    if len(distinct) == 1:
        return show(distinct[0].tolist())
    by_area = distinct[np.argsort(distinct[:, :2].prod(axis=1), kind="stable")].tolist()
    return f"{len(distinct):,} sizes from {show(by_area[0])} to {show(by_area[-1])}"


def _stamp(root: Path, name: str) -> int:
    """Differs whenever the file does: its change time moves even if its modification time is put back."""
    try:
        status = os.stat(f"{root}/{name}" if not name.startswith("/") else name)  # noqa: PTH116 - Path is slow
    except OSError:
        return 0
    facts = (name, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return xxh3_64_intdigest(repr(facts).encode())


def _open(path: Path, shape: Shape) -> tuple[FileRows | None, Array]:
    count, rest = divmod(path.stat().st_size if path.exists() else 0, math.prod(shape) + _RECORD.itemsize)
    if rest or not count:
        return None, np.zeros(0, _RECORD)
    records = np.fromfile(path, _RECORD, offset=count * math.prod(shape))
    return FileRows(path.open("rb", buffering=0), shape, np.dtype(np.uint8)), records


def _still_unreadable(files: ImageFiles, records: Array, encoding: Encoding) -> dict[int, str] | None:
    """Tries the failed files again, since the fault may have passed. None if one can now be read."""
    failed = np.flatnonzero(~records["read"]).tolist()
    results = zip(failed, read_images(files, failed, encoding.picture_shape, encoding.fit), strict=True)
    reasons = {index: result for index, result in results if isinstance(result, str)}
    return reasons if len(reasons) == len(failed) else None


def _rewrite(
    path: Path, files: ImageFiles, stamps: Array, encoding: Encoding, label: str, progress: Progress | None
) -> dict[int, str]:
    """Copies the rows of unchanged files and decodes the others. Returns why files could not be read."""
    shape = encoding.picture_shape
    old_rows, old_records = _open(path, shape)
    known = {int(old_records["stamp"][row]): row for row in np.flatnonzero(old_records["read"]).tolist()}
    changed = [index for index, stamp in enumerate(stamps.tolist()) if stamp not in known]
    pictures = read_images(files, changed, shape, encoding.fit)
    records, unreadable, done = np.zeros(len(files), _RECORD), {}, 0
    unfinished = path.with_suffix(".unfinished")
    unfinished.unlink(missing_ok=True)
    room_for(len(files) * (math.prod(shape) + _RECORD.itemsize))
    try:
        with unfinished.open("wb") as file:
            for index, stamp in enumerate(stamps.tolist()):
                if old_rows is not None and stamp in known:
                    records[index] = old_records[known[stamp]]
                    file.write(old_rows[np.array([known[stamp]])].data)
                    continue
                picture = next(pictures)
                if isinstance(picture, str):
                    unreadable[index], records["stamp"][index] = picture, stamp
                    file.write(bytes(math.prod(shape)))
                else:
                    pixels = picture.pixels.tobytes()
                    records[index] = (stamp, picture.key, xxh3_64_intdigest(pixels), picture.size, True)
                    file.write(pixels)
                done += 1
                if progress and (done % 32 == 0 or done == len(changed)):
                    progress(label, done, len(changed))
            file.write(records.tobytes())
        unfinished.replace(path)
    finally:
        pictures.close()
        unfinished.unlink(missing_ok=True)
    return unreadable


def _forget_unused(folder: Path) -> None:
    # The folder may be one that the user chose, so only names of our own making are touched.
    for suffix in ("pixels", "unfinished"):
        for path in folder.glob(f"{'[0-9a-f]' * 32}.{suffix}"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                    path.unlink()
