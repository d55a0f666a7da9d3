"""Reads the targets of the image task: other pictures, or the samples themselves."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from cnnspec.data.encoding.arrays import Encoding, store_array
from cnnspec.data.encoding.headings import by_heading
from cnnspec.data.encoding.scale import Scale
from cnnspec.data.images.cache import store_images
from cnnspec.data.images.reading import header_size
from cnnspec.data.info import DatasetInfo
from cnnspec.data.maps import Maps
from cnnspec.data.resize import Layout, layout_of
from cnnspec.data.samples import Array, ArraySamples, ImageFiles, Progress, RawSplit, Samples, SplitName
from cnnspec.data.splits.split import scaled
from cnnspec.data.storage import Rows, Stored
from cnnspec.data.values import fits_bytes, measure
from cnnspec.errors import DataError
from cnnspec.shapes import format_shape
from cnnspec.tasks.mapping import output_sides

_LOOKED_AT = 100


def targets_of(raw: RawSplit) -> Samples | None:
    """A signal with one channel is a row of labels to the readers."""
    own = getattr(raw.samples, "shape", ())
    if raw.maps is None and raw.labels is not None and raw.labels.dtype.kind in "buif" and own:
        is_signal = (
            raw.labels.ndim == 2 and len(layout_of(own).shape) <= 2 and raw.labels.shape[1] % max(own) == 0
        )
        return ArraySamples.of(raw.labels, raw.labels_origin) if is_signal else None
    return raw.maps


def _layout(targets: ArraySamples, inputs: Layout) -> Layout:
    """As the inputs are laid out."""
    own, rank = targets.shape, len(inputs.shape) - 1
    if len(own) not in (rank, rank + 1):
        raise DataError(
            f"the targets in {targets.origin} are {format_shape(own)}, which is no map of samples of "
            f"{format_shape(inputs.shape)}"
        )
    if len(own) == rank:
        return Layout((*own, 1))
    return Layout((*own[1:], own[0]), True) if inputs.channels_first else Layout(own)


def geometry(data: DatasetInfo) -> tuple[tuple[float, ...], int]:
    """The targets' sides over their inputs', and their channels."""
    inputs, targets = data.first.samples, targets_of(data.first)
    if isinstance(inputs, ArraySamples) and isinstance(targets, ArraySamples):
        own = layout_of(inputs.shape)
        *sides, channels = _layout(targets, own).shape
        return tuple(new / old for new, old in zip(sides, own.shape, strict=False)), channels
    assert isinstance(inputs, ImageFiles) and isinstance(targets, ImageFiles)
    some = range(0, len(inputs), -(-len(inputs) // _LOOKED_AT))
    sizes = [[header_size(files.root / files.names[index]) for files in (inputs, targets)] for index in some]
    if not len(pairs := np.array([pair for pair in sizes if all(pair)])):
        raise DataError(f"no pair of pictures in {data.name} can be read")
    factors = np.median(pairs[:, 1, :2] / pairs[:, 0, :2], axis=0).tolist()
    return tuple(float(Fraction(factor).limit_denominator(8)) for factor in factors), int(
        pairs[:, 1, 2].max()
    )


@dataclass(frozen=True)
class _Scaled:
    rows: Rows
    factors: Array
    dtype = np.dtype(np.float32)

    def __getitem__(self, indices: Array) -> Array:
        return scaled(self.rows[indices], self.factors[indices])


@dataclass
class PairReader:
    data: DatasetInfo
    is_paired: bool
    factors: tuple[float, ...]
    channels: int
    """0 for as many as the input's picture has."""
    scale: Scale | None
    """Of paired targets; the first split settles it."""

    def __call__(
        self, split: SplitName, inputs: Stored, encoding: Encoding, progress: Progress | None
    ) -> Maps:
        raw, (*sides, channels) = self.data.splits[split], encoding.picture_shape
        shape = (*output_sides(tuple(sides), self.factors), self.channels or channels)
        if (targets := targets_of(raw) if self.is_paired else raw.samples) is None:
            raise DataError(
                "the model was trained on pairs, so it needs `targets/` beside `inputs/` to be scored"
            )
        own = replace(
            encoding, shape=shape, picture_shape=shape, origin=() if self.is_paired else encoding.origin
        )
        if isinstance(targets, ImageFiles):
            stored = store_images(targets, shape, own.fit, f"{split} target", progress, quick=False)
        else:
            assert isinstance(raw.samples, ArraySamples)
            targets = targets if self.is_paired else by_heading(targets, encoding.headings)[0]
            layout = (
                _layout(targets, encoding.layout(raw.samples)) if self.is_paired else encoding.layout(targets)
            )
            chunks = targets.chunks
            targets = replace(
                targets,
                shape=layout.shape,
                chunks=lambda: map(layout.arrange, chunks()),
                array=None if targets.array is None else layout.arrange(targets.array),
                channels_last=True,
            )
            ranges = measure(targets)
            stored = store_array(targets, own, ranges, bool(fits_bytes(ranges).all()), progress)
        usable = stored.usable
        if self.is_paired and len(usable):
            is_file = isinstance(targets, ImageFiles)
            self.scale = self.scale or Scale.of(
                stored.ranges[usable], pictures=own.takes_pictures, files=is_file
            )
            own = replace(own, scale=self.scale)
        factors = np.ones(len(targets), np.float32)
        if len(usable):
            factors[usable] = own.factors(
                targets, stored.ranges[usable], lambda n: targets.name(usable[n]), None
            )
        rows = _Scaled(stored.rows, factors) if (factors != 1).any() else stored.rows
        return Maps(rows, stored.keys, self._unusable(targets, stored, inputs), scale=own.scale, fit=own.fit)

    def _unusable(self, targets: Samples, stored: Stored, inputs: Stored) -> dict[int, str]:
        problems = {index: f"cannot be read: {why}" for index, why in stored.unreadable.items()}
        if self.is_paired and stored.sizes is not None and inputs.sizes is not None:
            wanted = inputs.sizes[:, :2] * np.array(self.factors)
            # Shrinking a picture by a factor drops the rows that are left over.
            for index in np.flatnonzero(
                (np.abs(stored.sizes[:, :2] - wanted) >= np.maximum(self.factors, 1)).any(axis=1)
            ).tolist():
                sizes = (
                    format_shape(np.rint(each).astype(int).tolist())
                    for each in (stored.sizes[index, :2], wanted[index])
                )
                problems.setdefault(index, "is {}, not {}".format(*sizes))
        return {
            i: f"its target {targets.name(i)} {why}"
            for i, why in problems.items()
            if i not in inputs.unreadable
        }
