"""Brings samples to a network's input shape: the one way for files and arrays, training and prediction."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from PIL import Image

from cnnspec.data.samples import Array
from cnnspec.data.values import fits_bytes, ranges_of
from cnnspec.errors import DataError
from cnnspec.shapes import Shape, format_shape, square_picture

Fit = Literal["stretch", "pad", "crop"]
FIT_VERBS = {"stretch": "stretched", "pad": "scaled and padded", "crop": "scaled and cropped"}

LUMA = (0.299, 0.587, 0.114)
"""The shares of red, green and blue in grey."""
_MOST_CHANNELS = 4
_MOST_SIGNALS = 16


@dataclass(frozen=True)
class Layout:
    """How an array's rows are meant: as `shape`, once a leading channel axis has been moved to the end."""

    shape: Shape
    channels_first: bool = False
    is_planar: bool = False
    is_row: bool = field(default=False, compare=False)
    """Whether a colour picture comes as one row of values, in which the colours may lie in planes."""

    def arrange(self, rows: Array) -> Array:
        if self.is_planar:
            return np.moveaxis(rows.reshape(-1, self.shape[-1], *self.shape[:-1]), 1, -1)
        return (np.moveaxis(rows, 1, -1) if self.channels_first else rows).reshape(-1, *self.shape)


def layout_of(raw: Shape, wanted: Shape | None = None) -> Layout:
    """Guesses what rows of shape `raw` are. The shape that a network wants settles what is ambiguous."""
    if wanted is not None:
        if wanted in (raw, (*raw, 1)) or raw == (*wanted, 1):
            return Layout(wanted)
        if wanted in ((*raw[1:], raw[0]), (*raw[1:], raw[0], 1)):
            return Layout(wanted, channels_first=True)
    if len(raw) == 1:
        if wanted is None or len(wanted) == 1:
            return Layout(raw)
        if math.prod(wanted) == raw[0]:
            return Layout(wanted)
        return Layout((len(wanted) == 3 and square_picture(raw[0])) or raw)
    first, last = raw[0], raw[-1]
    if len(raw) == 2:
        if wanted is None or len(wanted) != 3:
            if last == 1 or (last <= _MOST_SIGNALS and first >= 4 * last):
                return Layout(raw)
            if first <= _MOST_CHANNELS and last >= 4 * first:
                return Layout((last, first), channels_first=True)
        return Layout((*raw, 1))
    if first <= _MOST_CHANNELS < last:
        return Layout((*raw[1:], first), channels_first=True)
    is_volume = last > _MOST_CHANNELS and 2 * last >= min(raw[:2])
    if wanted is not None and len(wanted) > 2:
        is_volume = last > _MOST_CHANNELS and (len(wanted) == 4 or (is_volume and wanted[-1] != last))
    return Layout((*raw, 1) if len(raw) == 3 and is_volume else raw)


def fitted_shape(natural: Shape, wanted: Shape) -> Shape:
    """What samples are resized to: `wanted`, or for a flat input the picture that is then flattened."""
    if len(wanted) < len(natural):
        for channels in (natural[-1], 1, 3):
            candidate = (*natural[:-1], channels)
            same_rows = len(wanted) == 1 or wanted[0] == natural[0]
            if math.prod(candidate) == math.prod(wanted) and same_rows and _converts(natural, channels):
                return candidate
    elif natural == wanted or (len(natural) == len(wanted) > 2 and _converts(natural, wanted[-1])):
        return wanted
    raise DataError(
        f"the data's samples are {format_shape(natural)}, which cannot be fitted to an input of "
        f"{format_shape(wanted)}; "
        f"the network needs `input {format_shape(natural)}`, or other data"
    )


def _converts(natural: Shape, channels: int) -> bool:
    return natural[-1] == channels or (
        len(natural) > 2 and natural[-1] in (1, 3, 4) and channels in (1, 3, 4)
    )


def fit_rows(rows: Array, shape: Shape, fit: Fit) -> Array:
    """Resizes a batch of images or volumes, channels last, to `shape`. Gives uint8 for uint8, else float32.

    Each sample's result depends on its values alone: not on their type, nor on the rest of the batch.
    """
    if rows.shape[1:] != shape and rows.shape[-1] == 4 != shape[-1]:
        rows = _on_white(rows)
    if rows.dtype == np.uint8:
        return _fitted(rows, shape, fit)
    rows = rows.astype(np.float32, copy=False)
    if rows.shape[1:] == shape or not (are_bytes := fits_bytes(ranges_of(rows))).any():
        return _fitted(rows, shape, fit)
    fitted = np.empty((len(rows), *shape), np.float32)
    for chosen, dtype in ((are_bytes, np.uint8), (~are_bytes, np.float32)):
        if chosen.any():
            fitted[chosen] = _fitted(rows[chosen].astype(dtype), shape, fit)
    return fitted


def _fitted(rows: Array, shape: Shape, fit: Fit) -> Array:
    if rows.shape[1:] == shape:
        return rows
    rows, channels = resize_rows(rows, shape[:-1], fit), shape[-1]
    if rows.shape[-1] == 3 and channels == 1:
        red, green, blue = np.split(rows.astype(np.float32), 3, axis=-1)
        return _cast(red * LUMA[0] + green * LUMA[1] + blue * LUMA[2], rows)
    if rows.shape[-1] == 1 != channels:
        rows = np.repeat(rows, 3, axis=-1)
    if rows.shape[-1] == 3 != channels:
        rows = np.concatenate([rows, _cast(np.ones_like(rows[..., :1]) * _opaque(rows), rows)], axis=-1)
    return rows


def _opaque(rows: Array) -> Array:
    """Each sample's alpha where nothing shows through."""
    highs = rows.max(axis=tuple(range(1, rows.ndim)), keepdims=True)
    if rows.dtype == np.uint8:
        return np.full(highs.shape, 255, np.float32)
    return np.select([highs <= 1, highs <= 255], [1, 255], 65535).astype(np.float32)


def _on_white(rows: Array) -> Array:
    if rows.dtype == np.uint8:
        strip = Image.fromarray(rows.reshape(-1, *rows.shape[-2:]))
        shown = Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip).convert("RGB")
        return np.asarray(shown).reshape(*rows.shape[:-1], 3)
    white = _opaque(rows)
    opacity = rows[..., 3:] / white
    return np.asarray(rows[..., :3] * opacity + white * (1 - opacity))


def _cast(values: Array, like: Array) -> Array:
    return np.asarray(np.rint(values) if like.dtype == np.uint8 else values).astype(like.dtype)


def fit_image(image: Image.Image, shape: Shape, fit: Fit) -> Array:
    """What `fit_rows` gives for an `L` or `RGB` image's pixels, without copying them at their full size."""
    for axis, length, margin in _passes(image.size[::-1], shape[:-1], fit):
        image = _resampled(image, axis, length, margin)
    rows = np.asarray(image).reshape(1, image.height, image.width, -1)
    return np.asarray(_fitted(_padded(rows, shape[:-1]), shape, fit)[0])


def _passes(own: Shape, sides: Shape, fit: Fit) -> Iterator[tuple[int, int, float]]:
    """Each axis that changes, with its new length and what is cut from either end."""
    ratios = [new / old for new, old in zip(sides, own, strict=True)]
    # Last axis first, which is Pillow's order: each pass rounds.
    for axis in reversed(range(len(sides))):
        old, new = own[axis], sides[axis]
        if fit == "pad":
            new = max(1, round(old * min(ratios)))
        kept = min(old, new / max(ratios)) if fit == "crop" else old
        if not old == new == kept:
            yield axis, new, (old - kept) / 2


def resize_rows(rows: Array, sides: Shape, fit: Fit) -> Array:
    if rows.shape[1:-1] == sides:
        return rows
    for axis, length, margin in _passes(rows.shape[1:-1], sides, fit):
        rows = _resample(rows, axis + 1, length, margin)
    return _padded(rows, sides)


def fitted_region(own: Shape, sides: Shape, fit: Fit) -> tuple[slice, ...]:
    """The part of a fitted sample that is no padding."""
    lengths = [*own]
    for axis, length, _ in _passes(own, sides, fit):
        lengths[axis] = length
    starts = [(side - length) // 2 for side, length in zip(sides, lengths, strict=True)]
    return tuple(slice(start, start + length) for start, length in zip(starts, lengths, strict=True))


def fit_mask(mask: Array, sides: Shape, fit: Fit, padding: int) -> Array:
    """As its picture is fitted, but each position takes the nearest value. A mask has no channels."""
    for axis, length, margin in _passes(mask.shape, sides, fit):
        centres = margin + (np.arange(length) + 0.5) * (mask.shape[axis] - 2 * margin) / length
        mask = mask.take(centres.astype(np.intp), axis)
    return np.asarray(_padded(mask[None, ..., None], sides, padding)[0, ..., 0])


def _padded(rows: Array, sides: Shape, value: int = 0) -> Array:
    if rows.shape[1:-1] == sides:
        return rows
    gaps = [side - length for side, length in zip(sides, rows.shape[1:-1], strict=True)]
    return np.pad(
        rows, [(0, 0), *((gap // 2, gap - gap // 2) for gap in gaps), (0, 0)], constant_values=value
    )


def _resampled(image: Image.Image, axis: int, length: int, margin: float) -> Image.Image:
    width, height = image.size
    if axis:
        return image.resize((length, height), Image.Resampling.BILINEAR, (margin, 0, width - margin, height))
    return image.resize((width, length), Image.Resampling.BILINEAR, (0, margin, width, height - margin))


def _resample(rows: Array, axis: int, length: int, margin: float) -> Array:
    """One axis of a whole batch in one call to Pillow, as if the batch were one long picture."""
    old, trailing = rows.shape[axis], rows.shape[axis + 1 :]
    if trailing == (1,) or (trailing == (3,) and rows.dtype == np.uint8):
        strip = Image.fromarray(rows.reshape((-1, old, 3) if trailing == (3,) else (-1, old)))
        return np.asarray(_resampled(strip, 1, length, margin)).reshape(*rows.shape[:axis], length, *trailing)
    moved = np.moveaxis(rows, axis, 0)
    strip = _resampled(Image.fromarray(moved.reshape(old, -1)), 0, length, margin)
    return np.moveaxis(np.asarray(strip).reshape(length, *moved.shape[1:]), 0, axis)
