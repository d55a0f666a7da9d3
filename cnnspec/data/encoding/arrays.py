"""What a model takes as input, and arrays turned into that."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from cnnspec.data.encoding.colour_order import INTERLEAVED, PLANAR, order_of
from cnnspec.data.encoding.scale import Scale, require_one_scale
from cnnspec.data.parallel import in_parallel
from cnnspec.data.resize import FIT_VERBS, Fit, Layout, fit_rows, fitted_shape, layout_of
from cnnspec.data.samples import Array, ArraySamples, ImageFiles, Progress, Samples, rows_per_chunk
from cnnspec.data.similarity.thumbnails import THUMBNAIL_BYTES, thumbnails
from cnnspec.data.storage import Stored, keep_rows
from cnnspec.errors import DataError
from cnnspec.shapes import Shape, format_shape, square_picture


@dataclass(frozen=True)
class Encoding:
    shape: Shape
    picture_shape: Shape
    """`shape`, or for a flat input the picture that is flattened into it."""
    fit: Fit
    scale: Scale = field(default_factory=lambda: Scale(None))
    headings: tuple[str, ...] = ()
    """The columns of the training table, in the order in which the model takes them."""
    origin: tuple[float, ...] = ()
    """Subtracted from each channel as it is read, where float32 could not hold the signal beside it."""
    colour_order: str = ""
    """In a row of pixels. If the training data had no such rows, each array shows its own."""

    @property
    def peak(self) -> float | None:
        return self.scale.peak

    @property
    def takes_pictures(self) -> bool:
        return len(self.picture_shape) > 2

    def require_image_input(self) -> None:
        if len(self.picture_shape) != 3 or self.origin:
            raise DataError(
                f"the model takes arrays of {format_shape(self.shape)}, which image files cannot give"
            )

    def layout(self, samples: ArraySamples) -> Layout:
        wanted = self.shape if samples.shape == self.shape else self.picture_shape
        layout = Layout(samples.shape) if samples.channels_last else layout_of(samples.shape, wanted)
        if layout.shape == self.shape:
            layout = Layout(self.picture_shape, layout.channels_first)
        else:
            fitted_shape(layout.shape, self.picture_shape)
        is_flat = len(samples.shape) == 1 or samples.is_table
        if not (is_flat and len(self.shape) == 3 and min(layout.shape) > 1):
            return layout
        order = self.colour_order or order_of(samples, layout.shape)[0]
        return replace(layout, is_planar=order == PLANAR, is_row=True)

    def factors(
        self, samples: Samples, ranges: Array, name: Callable[[int], str], stated: float | None
    ) -> Array:
        """What brings each sample to the model's scale; `stated` is the user's word for their white."""
        factors = self.scale.factors(ranges, name, pictures=self.takes_pictures, stated=stated)
        if not isinstance(samples, ImageFiles):
            require_one_scale(factors, ranges, name)
        return factors

    def scaling_notes(self, factors: Array) -> list[str]:
        return [
            f"Values from 0 to {(self.peak or 1) / factor:.5g} are scaled to 0 to {self.peak:g}, "
            "as in the training data."
            for factor in sorted(set(factors[factors != 1].tolist()))
        ]

    def fitting_note(self, natural: str) -> str:
        """Says what happens to samples of the described size."""
        steps = []
        if natural != format_shape(self.picture_shape):
            same_sides = natural.rpartition("x")[0] == format_shape(self.picture_shape[:-1])
            steps.append(
                f"{'converted' if same_sides else FIT_VERBS[self.fit]} to {format_shape(self.picture_shape)}"
            )
        if self.shape != self.picture_shape:
            steps.append(f"flattened to {format_shape(self.shape)}")
        return f"Samples of {natural} are {' and '.join(steps)}." if steps else ""

    def array_notes(self, samples: ArraySamples) -> list[str]:
        layout = self.layout(samples)
        notes = [self.fitting_note(format_shape(layout.shape))]
        if layout.channels_first:
            notes.append(
                f"Samples of {format_shape(samples.shape)} have their channels first; they are moved last."
            )
        if layout.is_planar:
            notes.append(
                "Each row is read as a whole plane of each colour in turn; `layout interleaved` says "
                "otherwise."
            )
        elif layout.is_row and order_of(samples, layout.shape) != (INTERLEAVED, True):
            notes.append(
                "Each row is read in the order red, green, blue of each pixel; `layout planar` reads "
                "planes, as CIFAR's."
            )
        return [note for note in notes if note]


def origin_of(samples: ArraySamples, layout: Layout) -> tuple[float, ...]:
    """Each channel's level, if on some channel float32's steps are about as large as the signal."""
    if samples.dtype.itemsize < 4 or samples.dtype == np.float32:
        return ()
    channels = layout.shape[-1]
    values = np.concatenate([layout.arrange(c).reshape(-1, channels) for c in islice(samples.chunks(), 4)])
    low, middle, high = np.quantile(values, (0.16, 0.5, 0.84), axis=0)
    deviation, step = (high - low) / 2, np.spacing(np.abs(middle).astype(np.float32))
    is_lost = (deviation > 0) & (step > 0.75 * deviation)
    return tuple(np.where(is_lost, middle, 0).tolist()) if is_lost.any() else ()


def hash_rows(rows: Array) -> Array:
    flat: Any = np.ascontiguousarray(rows).reshape(len(rows), -1)
    return np.fromiter(map(xxh3_64_intdigest, flat), np.uint64, len(rows))


def arranged_chunks(samples: ArraySamples, encoding: Encoding) -> Iterator[Array]:
    """The rows at their own size and on their own scale, channels last."""
    layout = encoding.layout(samples)
    # Enlarging a whole chunk of small images could take gigabytes.
    step = 2 * rows_per_chunk(encoding.picture_shape)
    for chunk in samples.chunks():
        for start in range(0, len(chunk), step):
            rows = layout.arrange(chunk[start : start + step])
            yield rows - np.array(encoding.origin) if encoding.origin else rows


def store_array(
    samples: ArraySamples, encoding: Encoding, ranges: Array, as_bytes: bool, progress: Progress | None
) -> Stored:
    dtype, layout = np.dtype(np.uint8 if as_bytes else np.float32), encoding.layout(samples)
    as_given = layout == Layout(encoding.picture_shape) and samples.dtype == dtype
    own_rows = samples.array if as_given and not encoding.origin else None
    seen_as = (len(layout.shape) == 1 and square_picture(layout.shape[0])) or layout.shape
    keys, small = np.empty(len(samples), np.uint64), np.empty((len(samples), THUMBNAIL_BYTES), np.uint8)

    def encode(rows: Array) -> tuple[Array, Array, Array]:
        fitted = fit_rows(rows, encoding.picture_shape, encoding.fit).astype(dtype, copy=False)
        rows = rows.astype(dtype, copy=False)
        return fitted, hash_rows(rows), thumbnails(rows.reshape(-1, *seen_as))

    def chunks() -> Iterator[Array]:
        done = 0
        for rows, hashes, thumbs in in_parallel(encode, arranged_chunks(samples, encoding)):
            keys[done : done + len(rows)], small[done : done + len(rows)] = hashes, thumbs
            done += len(rows)
            if progress:
                progress(f"Reading {samples.origin}", done, len(samples))
            yield rows

    if own_rows is None:
        rows = keep_rows(chunks(), len(samples), encoding.picture_shape, dtype)
        return Stored(rows, keys, keys, ranges, small, len(seen_as))
    for _ in chunks():
        pass
    return Stored(own_rows, keys, keys, ranges, small, len(seen_as))
