"""Reads IDX files, MNIST's own format, gzipped or not."""

import gzip
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from cnnspec.data.samples import (
    Array,
    ArraySamples,
    RawDataset,
    RawSplit,
    SplitName,
    read_chunks,
    split_named,
)
from cnnspec.errors import DataError
from cnnspec.shapes import Shape

_NAME = re.compile(
    r"(?:^|[-._])idx\d?(?:[-._]?(?:ubyte|byte|int|float))?(?:\.gz)?$|[-._]ubyte(?:\.gz)?$", re.I
)
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_idx(name: str) -> bool:
    return _NAME.search(name) is not None


def idx_pair(path: Path) -> list[Path]:
    """The file, and those beside it that complete its images and labels."""
    return [
        p for p in sorted(path.parent.iterdir()) if is_idx(p.name) and p.is_file() and _stem(p) == _stem(path)
    ]


def read_idx(paths: Sequence[Path]) -> RawDataset:
    images: dict[SplitName, Path] = {}
    labels: dict[SplitName, Path] = {}
    # A download often has each file twice; the unpacked one is quicker.
    for path in sorted(paths, key=lambda path: path.suffix == ".gz"):
        role = labels if re.search("label|idx1", path.name, re.I) else images
        chosen = role.setdefault(split_named(path.name) or "train", path)
        if _stem(chosen) != _stem(path):
            raise DataError(f"{chosen} and {path} belong to different data sets; give each its own folder")
    parts = {}
    for split in dict.fromkeys([*images, *labels]):
        if split not in images:
            raise DataError(f"{labels[split]} has no IDX file of images beside it")
        samples, written = _samples(images[split]), None
        if split in labels:
            written = _labels(labels[split])
            if len(written) != len(samples):
                raise DataError(f"{images[split]} has {len(samples):,} images for {len(written):,} labels")
        parts[split] = RawSplit(samples, written)
    return RawDataset(parts, [] if labels else ["There is no IDX file of labels beside the images."])


def _stem(path: Path) -> str:
    return re.sub(r"images?|labels?|[-._]", "", _NAME.sub("", path.name.lower()))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[IO[bytes], Shape, np.dtype[Any]]]:
    with path.open("rb") as raw:
        start = raw.peek(256)
        # Browsers unpack a download and keep its `.gz`, so the name does not tell.
        file = cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if start.startswith(b"\x1f\x8b") else raw
        try:
            if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
                raise DataError(f"{path} is an HTML page, not IDX data: its download failed; fetch it again")
            zeros, kind, rank = struct.unpack(">HBB", file.read(4))
            if zeros or kind not in _TYPES or not rank:
                raise DataError(f"{path} is not an IDX file: it does not start as one")
            yield file, struct.unpack(f">{rank}I", file.read(4 * rank)), np.dtype(_TYPES[kind])
        except (struct.error, EOFError, zlib.error, gzip.BadGzipFile):
            raise DataError(f"{path} is damaged or cut short; download it again") from None


def _samples(path: Path) -> ArraySamples:
    with _opened(path) as (file, shape, dtype):
        # Deflate packs at most 1032 to 1, so a header that claims more is wrong.
        most = path.stat().st_size * (1032 if isinstance(file, gzip.GzipFile) else 1)
    if np.prod(shape, dtype=float) * dtype.itemsize > most:
        raise DataError(f"{path} ends before its {shape[0]:,} samples do; download it again")

    def chunks() -> Iterator[Array]:
        with _opened(path) as (file, _, _):
            yield from read_chunks(file, str(path), shape[0], shape[1:], dtype)

    return ArraySamples(path.name, shape[0], shape[1:], dtype, chunks)


def _labels(path: Path) -> Array:
    with _opened(path) as (file, shape, dtype):
        chunks = list(read_chunks(file, str(path), shape[0], shape[1:], dtype))
    return np.concatenate(chunks) if chunks else np.zeros(0)
