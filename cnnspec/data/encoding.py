"""What a model takes as input, and arrays turned into that."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from cnnspec.data.fitting import FIT_VERBS, Fit, Layout, fit_rows, fitted_shape, layout_of
from cnnspec.data.parallel import in_parallel
from cnnspec.data.rows import Stored, keep_rows
from cnnspec.data.samples import Array, ArraySamples, Progress, rows_per_chunk
from cnnspec.data.values import Values
from cnnspec.errors import DataError
from cnnspec.layers.base import show
from cnnspec.layers.call import Shape


@dataclass(frozen=True)
class Encoding:
    shape: Shape
    picture_shape: Shape
    """`shape`, or for a flat input the picture that is flattened into it."""
    fit: Fit
    peak: float | None
    """Values run from 0 to this; None for signals with no such bound."""

    def image_factor(self) -> float:
        """What brings the pixels of image files to this range."""
        if len(self.picture_shape) != 3 or self.picture_shape[-1] not in (1, 3, 4):
            raise DataError(f"the model takes arrays of {show(self.shape)}, which image files cannot give")
        if self.peak is None:
            raise DataError(
                "the model was trained on values that are not plain pixels (standardised ones, perhaps), "
                "so it cannot take image files; pass arrays prepared as its training data was"
            )
        return self.peak / 255

    def layout(self, samples: ArraySamples) -> Layout:
        wanted = self.shape if samples.shape == self.shape else self.picture_shape
        layout = layout_of(samples.shape, wanted)
        if layout.shape == self.shape:
            return Layout(self.picture_shape, layout.channels_first)
        fitted_shape(layout.shape, self.picture_shape)
        return layout

    def fitting_note(self, natural: str) -> str:
        """Says what happens to samples of the described size."""
        steps = []
        if natural != show(self.picture_shape):
            same_sides = natural.rpartition("x")[0] == show(self.picture_shape[:-1])
            steps.append(
                f"{'converted' if same_sides else FIT_VERBS[self.fit]} to {show(self.picture_shape)}"
            )
        if self.shape != self.picture_shape:
            steps.append(f"flattened to {show(self.shape)}")
        return f"Samples of {natural} are {' and '.join(steps)}." if steps else ""

    def array_notes(self, samples: ArraySamples, values: Values) -> list[str]:
        layout = self.layout(samples)
        notes = [self.fitting_note(show(layout.shape))]
        if layout.channels_first:
            notes.append(f"Samples of {show(samples.shape)} have their channels first; they are moved last.")
        if values.factor_to(self.peak) != 1:
            notes.append(
                f"The values of {samples.origin} run from 0 to {values.peak(picture=True):g}; "
                f"they are scaled to 0 to {self.peak:g}, as in the training data."
            )
        return [note for note in notes if note]


def hash_rows(rows: Array) -> Array:
    flat: Any = np.ascontiguousarray(rows).reshape(len(rows), -1)
    return np.fromiter(map(xxh3_64_intdigest, flat), np.uint64, len(rows))


def encode_chunks(
    samples: ArraySamples, encoding: Encoding, values: Values, as_bytes: bool
) -> Iterator[tuple[Array, Array]]:
    """Fitted rows, uint8 or float32, each chunk with the hashes of the rows that it came from."""
    layout, factor = encoding.layout(samples), values.factor_to(encoding.peak)

    def encode(chunk: Array) -> tuple[Array, Array]:
        rows: Array = layout.arrange(chunk).astype(np.uint8 if as_bytes else np.float32, copy=False)
        keys = hash_rows(rows)
        if factor != 1:
            rows = rows * np.float32(factor)
        return fit_rows(rows, encoding.picture_shape, encoding.fit, encoding.peak or 1), keys

    if layout.shape == encoding.picture_shape:
        return map(encode, samples.chunks())
    # Enlarging a whole chunk of small images could take gigabytes.
    step = 2 * rows_per_chunk(encoding.picture_shape)
    pieces = (chunk[i : i + step] for chunk in samples.chunks() for i in range(0, len(chunk), step))
    return in_parallel(encode, pieces)


def store_array(
    samples: ArraySamples, encoding: Encoding, values: Values, as_bytes: bool, progress: Progress | None
) -> Stored:
    dtype = np.dtype(np.uint8 if as_bytes else np.float32)
    keys = np.empty(len(samples), np.uint64)

    def chunks() -> Iterator[Array]:
        done = 0
        for rows, hashes in encode_chunks(samples, encoding, values, as_bytes):
            keys[done : done + len(rows)] = hashes
            done += len(rows)
            if progress:
                progress(f"Reading {samples.origin}", done, len(samples))
            yield rows

    as_given = encoding.layout(samples) == Layout(encoding.picture_shape) and samples.dtype == dtype
    if samples.array is not None and as_given and values.factor_to(encoding.peak) == 1:
        for _ in chunks():
            pass
        return Stored(samples.array, keys, keys)
    return Stored(keep_rows(chunks(), len(samples), encoding.picture_shape, dtype), keys, keys)
