"""What every reader gives: samples that are not yet decoded, with the labels as the user wrote them."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import NDArray

from cnnspec.errors import DataError
from cnnspec.shapes import Shape

Array = NDArray[Any]
SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")
TargetSource = Literal["arrays", "table", "folders", "masks", "pairs"]
"""Where the targets come from. `masks` and `pairs` are files that are named as such."""
Progress = Callable[[str, int, int], None]
"""Called with what is being done, how many are done, and how many there are."""

CHUNK_BYTES = 1 << 19
"""Arrays are worked on in pieces that stay in the processor's cache."""

_SPLIT_WORDS: dict[SplitName, str] = {
    "train": "train|training|trainset|trainingset|traindata",
    "validation": "val|valid|validation|validate|dev|valset|validset|validationset|publictest",
    "test": "test|testing|testset|testdata|t10k|eval|evaluation|holdout|privatetest",
}


def words_of(name: str) -> list[str]:
    """`segTrain_2.csv` gives seg, train, 2 and csv."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z]{3})(?=\d)", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower())


def split_named(name: str) -> SplitName | None:
    """The split that a folder, file, key or cell is called after, if it names exactly one."""
    words = words_of(name)
    for candidates in (["".join(words)], words):
        named = [s for s in SPLITS if set(candidates) & set(_SPLIT_WORDS[s].split("|"))]
        if len(named) == 1:
            return named[0]
    return None


def split_in_path(path: PurePath) -> SplitName | None:
    """By the file's name, or else by its nearest folder's."""
    return next(filter(None, map(split_named, reversed(path.parts))), None)


def rows_per_chunk(shape: Shape, item_size: int = 1) -> int:
    return max(1, CHUNK_BYTES // max(1, math.prod(shape) * item_size))


def in_batches(chunks: Iterable[Array], size: int) -> Iterator[Array]:
    """The same rows, `size` at a time."""
    waiting: list[Array] = []
    count = 0
    for chunk in chunks:
        waiting.append(chunk)
        count += len(chunk)
        if count >= size:
            rows, whole = np.concatenate(waiting) if len(waiting) > 1 else chunk, count - count % size
            yield from (rows[start : start + size] for start in range(0, whole, size))
            waiting, count = [rows[whole:]] * (count > whole), count - whole
    if count:
        yield np.concatenate(waiting)


@dataclass(frozen=True)
class ArraySamples:
    """Rows of numbers that can be read in order, a chunk at a time."""

    origin: str
    count: int
    shape: Shape
    dtype: np.dtype[Any]
    chunks: Callable[[], Iterator[Array]]
    array: Array | None = None
    """The rows themselves, when they are in memory already."""
    row_names: Sequence[str] | None = None
    headings: Sequence[str] = ()
    """For the rows of a table, the heading of each value's column."""
    channels_last: bool = False
    """Whether that is known, as it is of an image, so that the layout need not be guessed."""
    is_table: bool = False
    """Then the shape only follows from the number of values in a row."""

    def __post_init__(self) -> None:
        if self.dtype.kind == "O":
            raise DataError(
                f"{self.origin} holds Python objects, which are never loaded because that could run code; "
                "give every sample one size, and save them as one array of numbers"
            )
        if self.dtype.kind not in "buif":
            raise DataError(f"{self.origin} holds {self.dtype} values, not real numbers")
        if not self.shape or 0 in self.shape or len(self.shape) > 4:
            raise DataError(
                f"{self.origin} has shape {(self.count, *self.shape)}; "
                "it needs one row a sample, each a vector, signal, image or volume"
            )

    def __len__(self) -> int:
        return self.count

    def name(self, index: int) -> str:
        return self.row_names[index] if self.row_names else f"{self.origin}[{index}]"

    @classmethod
    def of(cls, array: Array, origin: str) -> "ArraySamples":
        array = np.atleast_1d(array)
        step = rows_per_chunk(array.shape[1:], array.itemsize)

        def chunks() -> Iterator[Array]:
            return (array[start : start + step] for start in range(0, len(array), step))

        return cls(origin, len(array), array.shape[1:], array.dtype, chunks, array)


def read_chunks(
    file: IO[bytes], origin: str, count: int, shape: Shape, dtype: np.dtype[Any]
) -> Iterator[Array]:
    """The `count` rows that start at the file's position."""
    step = rows_per_chunk(shape, dtype.itemsize)
    for start in range(0, count, step):
        size = min(step, count - start) * math.prod(shape) * dtype.itemsize
        content = file.read(size)
        if len(content) < size:
            raise DataError(f"{origin} ends before its {count:,} samples do; copy or download it again")
        yield np.frombuffer(content, dtype).reshape(-1, *shape)


@dataclass(frozen=True)
class ImageFiles:
    """Image files, named relative to `root`."""

    root: Path
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.names)

    def name(self, index: int) -> str:
        return self.names[index]


Samples = ArraySamples | ImageFiles


@dataclass(frozen=True)
class RawSplit:
    samples: Samples
    labels: Array | None
    """As they are written, with a row for each sample; None where the data gives none."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What else the data says of each sample, such as its patient, by heading."""
    labels_origin: str = "the labels"
    headings: Sequence[str] = ()
    """Of the labels' columns, in a table."""
    lines: Sequence[int] = ()
    """Each sample's, in a table."""
    against_classes: str = ""
    """What is wrong with the labels if each is to be one class, such as an empty cell."""
    maps: Samples | None = None
    """Each sample's mask, or the picture that is to be made of it."""

    @property
    def has_targets(self) -> bool:
        return self.labels is not None or self.maps is not None

    def subset(self, rows: Sequence[int]) -> "RawSplit":
        """Of image files."""

        def chosen(files: Any) -> Any:
            return files and ImageFiles(files.root, [files.names[row] for row in rows])

        return replace(
            self,
            samples=chosen(self.samples),
            labels=None if self.labels is None else self.labels[list(rows)],
            columns={heading: [cells[row] for row in rows] for heading, cells in self.columns.items()},
            lines=[self.lines[row] for row in rows] if self.lines else (),
            maps=chosen(self.maps),
        )

    def joined(self, other: "RawSplit") -> "RawSplit":
        """Of image files with one root, and targets of one kind."""

        def both(first: Any, second: Any) -> Any:
            return first and ImageFiles(first.root, [*first.names, *second.names])

        def column(heading: str) -> list[str]:
            return [
                cell for own in (self, other) for cell in own.columns.get(heading, [""] * len(own.samples))
            ]

        is_one_file = self.labels_origin == other.labels_origin
        return replace(
            self,
            samples=both(self.samples, other.samples),
            labels=None if self.labels is None else np.concatenate([self.labels, np.asarray(other.labels)]),
            columns={heading: column(heading) for heading in {**self.columns, **other.columns}},
            labels_origin=self.labels_origin if is_one_file else "the labels",
            lines=[*self.lines, *other.lines] if is_one_file else (),
            against_classes=self.against_classes or other.against_classes,
            maps=both(self.maps, other.maps),
        )

    def place(self, index: int) -> str:
        """Where a sample's label is written."""
        if self.lines:
            return f"{self.labels_origin}, line {self.lines[index]}"
        return f"{self.labels_origin}[{index}]"

    def target_in_words(self, index: int) -> str:
        if self.maps:
            return self.maps.name(index)
        return (
            ""
            if self.labels is None
            else ", ".join(map(str, self.labels[index : index + 1].ravel()[:8].tolist()))
        )


@dataclass(frozen=True)
class RawDataset:
    """A reader's result. Data that has no splits is all `train`."""

    parts: Mapping[SplitName, RawSplit]
    notes: Sequence[str] = ()
    missing: Mapping[str, str] = field(default_factory=dict)
    """Files that the data names but does not have, with the reason."""
    source: TargetSource = "arrays"
    doubt: str = ""
    """Why there are no labels; or, beside several columns of them, why they may not all be meant."""
    reading: Mapping[str, str] = field(default_factory=dict)
    """Where each `sample`, its `target` and its `split` come from, in words."""
