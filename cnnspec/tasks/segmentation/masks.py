"""Reads masks as people have them, from files or arrays, and finds out what their values are."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ImageOps

from cnnspec.data.images.pixels import open_image
from cnnspec.data.images.tiff import tiff_pixels
from cnnspec.data.info import DatasetInfo
from cnnspec.data.parallel import in_parallel
from cnnspec.data.resize import layout_of
from cnnspec.data.samples import Array, ArraySamples, ImageFiles, RawSplit, Samples
from cnnspec.errors import DataError
from cnnspec.shapes import Shape, format_shape
from cnnspec.tasks.segmentation.codes import COLOUR, colour_codes
from cnnspec.text import printable

_MOST_CODES = 1000
"""Of one mask. A picture with more is no mask."""


class Mask(NamedTuple):
    values: Array
    palette: Array | None = None
    """The code of each index's colour."""
    is_lossy: bool = False

    def codes(self, by_index: bool) -> Array:
        return self.values if by_index or self.palette is None else self.palette[self.values]


def _of_pixels(pixels: Array) -> Array | str:
    """From channels last: one of numbers, three or four of colours, or one-hot."""
    if pixels.dtype.kind == "f" and (pixels != np.rint(pixels)).any():
        # Resizing a mask of 0 and 1 leaves fractions along its edges.
        is_soft = pixels.shape[-1] == 1 and pixels.min() >= 0 and pixels.max() <= 1
        if not is_soft or (np.abs(pixels - 0.5) < 0.49).mean() > 0.25:
            return "it has fractions, not class numbers"
        pixels = pixels >= 0.5
    if pixels.shape[-1] == 1:
        return pixels[..., 0].astype(np.int32)
    if pixels.min() >= 0 and (pixels.sum(axis=-1) == 1).all():
        return np.asarray(pixels.argmax(axis=-1), np.int32)
    if pixels.shape[-1] not in (3, 4) or pixels.min() < 0 or pixels.max() > 255:
        return f"its {pixels.shape[-1]} channels are neither one-hot nor colours"
    if pixels.shape[-1] == 4 and (pixels[..., 3] < 255).any():
        # Black that is drawn on a clear sheet is told from it only by its opacity.
        drawn = colour_codes(pixels[..., :3])
        return (
            np.where(pixels[..., 3] == 0, 0, drawn)
            if drawn[pixels[..., 3] > 0].any()
            else pixels[..., 3].astype(np.int32)
        )
    return colour_codes(pixels[..., :3])


def read_mask(root: Path, name: str) -> Mask | str:
    """The mask, or why it cannot be read."""
    try:
        with (root / name).open("rb") as file:
            if (image := open_image(file)) is None:
                values, is_lossy = _of_pixels(tiff_pixels(file)), False
            else:
                is_lossy, image = image.format == "JPEG", ImageOps.exif_transpose(image)
                if image.mode == "P":
                    palette = np.zeros((256, 3), np.uint8)
                    own = image.getpalette() or []
                    palette.flat[: len(own)] = own
                    return Mask(np.asarray(image), colour_codes(palette))
                image = image.convert({"1": "L", "LA": "RGBA", "CMYK": "RGB"}.get(image.mode, image.mode))
                values = _of_pixels(np.asarray(image).reshape(image.height, image.width, -1))
    except Exception as error:  # Pillow's decoders raise many kinds of error on a damaged file.
        return getattr(error, "strerror", None) or "it is damaged, or no image"
    return values if isinstance(values, str) else Mask(values, None, is_lossy)


def maps_of(raw: RawSplit) -> Samples:
    """A map along one axis is a row of labels to the readers."""
    if raw.maps is not None:
        return raw.maps
    if raw.labels is None or raw.labels.ndim < 2 or raw.labels.dtype.kind not in "buif":
        raise DataError(
            "the data has no masks: put `masks/` beside `images/`, or `x_mask.png` beside `x.png`"
        )
    return ArraySamples.of(raw.labels, raw.labels_origin)


def _channel_axis(masks: ArraySamples, samples: Samples) -> int | None:
    """Of each mask; None if it has none."""
    own: Shape = getattr(samples, "shape", ())
    for sides in (layout_of(own).shape[:-1], own[:-1], own[1:], own):
        for axis, found in ((None, masks.shape), (-1, masks.shape[:-1]), (0, masks.shape[1:])):
            if sides and found == sides:
                return axis
    raise DataError(
        f"the masks in {masks.origin} are {format_shape(masks.shape)}, but their samples are "
        f"{format_shape(own)}; a mask has the sides of its sample"
    )


def _of_row(axis: int | None, row: Array) -> Mask | str:
    values = _of_pixels(row[..., None] if axis is None else np.moveaxis(row, axis, -1))
    return values if isinstance(values, str) else Mask(values)


def each_mask(raw: RawSplit) -> Iterator[Mask | str]:
    if isinstance(masks := maps_of(raw), ImageFiles):
        return in_parallel(partial(read_mask, masks.root), masks.names)
    return map(
        partial(_of_row, _channel_axis(masks, raw.samples)), (row for rows in masks.chunks() for row in rows)
    )


def _counted(values: Array) -> dict[int, int]:
    """By runs of equal values, which are few in a mask."""
    flat = values.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    codes, places = np.unique(flat[starts], return_inverse=True)
    counts = np.bincount(places, np.diff(starts, append=len(flat))).astype(np.int64)
    return dict(zip(codes.tolist(), counts.tolist(), strict=True))


@dataclass
class MaskSurvey:
    """The codes of all the data's masks."""

    names: list[str] = field(default_factory=list)
    by_index: list[dict[int, int]] = field(default_factory=list)
    """For each mask, how many positions have each code; with a palette, each index."""
    by_colour: list[dict[int, int]] = field(default_factory=list)
    palette: dict[int, set[int]] = field(default_factory=dict)
    """The colours that each index has in any mask."""
    plain_codes: set[int] = field(default_factory=set)
    """Those of masks with no palette."""
    lossy: str = ""

    def add(self, name: str, mask: Mask) -> None:
        if len(counts := _counted(mask.values)) > _MOST_CODES and not mask.is_lossy:
            raise DataError(
                f"{printable(name)} has {len(counts):,} different values, so it is no mask of classes"
            )
        coloured = Counter[int]()
        for value, count in counts.items():
            coloured[code := value if mask.palette is None else int(mask.palette[value])] += count
            (self.plain_codes if mask.palette is None else self.palette.setdefault(value, set())).add(code)
        self.names.append(name)
        self.by_index.append(counts)
        self.by_colour.append(coloured)
        self.lossy = self.lossy or name * mask.is_lossy

    @property
    def has_one_palette(self) -> bool:
        """Then its indices are the classes. A program that shrinks files gives each a palette of its own."""
        colours = [code for own in self.palette.values() for code in own]
        is_like_the_rest = bool(self.plain_codes) and (
            max(self.plain_codes) >= COLOUR or max(colours, default=0) < COLOUR
        )
        return len(colours) == len(self.palette) > 0 and not is_like_the_rest

    def each(self, by_index: bool) -> Sequence[dict[int, int]]:
        return self.by_index if by_index else self.by_colour

    def totals(self, by_index: bool) -> Counter[int]:
        totals = Counter[int]()
        for own in self.each(by_index):
            totals.update(own)
        return totals

    def example(self, code: int, by_index: bool) -> str:
        return next(
            printable(n) for n, own in zip(self.names, self.each(by_index), strict=True) if code in own
        )


def survey_masks(data: DatasetInfo) -> MaskSurvey:
    if (key := f"masks of {list(data.splits)}") not in data.surveys:
        found, problem = MaskSurvey(), ""
        for raw in data.splits.values():
            name = maps_of(raw).name
            for index, mask in enumerate(each_mask(raw)):
                if isinstance(mask, str):
                    problem = problem or f"{printable(name(index))} cannot be read as a mask: {mask}"
                else:
                    found.add(name(index), mask)
            if problem and (not found.names or not isinstance(raw.maps, ImageFiles)):
                raise DataError(problem)
        data.surveys[key] = found
    survey: MaskSurvey = data.surveys[key]
    return survey
