"""TIFF files with any number of bands and any type of sample."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

import numpy as np
from PIL import Image, ImageSequence

from cnnspec.data.images.pixels import MAX_PIXELS, TOO_LARGE, finite
from cnnspec.data.samples import Array
from cnnspec.errors import DataError, MissingExtraError
from cnnspec.shapes import Shape, format_shape

_ALPHA = ((1,), (2,))


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[tuple[Any, tuple[int, int], bool]]:
    """The image, its axes of height and width, and whether its last band is its opacity."""
    import tifffile

    with tifffile.TiffFile(file, offset=0) as tiff:
        series, page = tiff.series[0], tiff.pages.first
        shape, axes = series.shape, series.axes
        sides = (
            (axes.find("Y"), axes.find("X")) if {"X", "Y"} <= set(axes) else (len(shape) - 2, len(shape) - 1)
        )
        # An array that was saved with its channels last has a page for each of its rows.
        if series.kind == "shaped" and len(shape) == 3 and axes[0] == "Q" and shape[2] < shape[0]:
            sides = (0, 1)
        height, width = (shape[axis] for axis in sides)
        if math.prod(shape) > 4 * MAX_PIXELS or height * width > MAX_PIXELS:
            raise DataError(f"{format_shape(shape)} is {TOO_LARGE}")
        if page.dtype is None or page.dtype.kind not in "buif":
            raise DataError(f"a TIFF of {page.dtype} values, which are not real numbers")
        yield (
            series,
            sides,
            page.samplesperpixel == 4 == series.size // (height * width)
            and tuple(page.extrasamples) in _ALPHA,
        )


def tiff_size(file: IO[bytes]) -> Shape:
    """The height, width and bands; an opacity is no band."""
    with _opened(file) as (series, sides, has_alpha):
        height, width = (series.shape[axis] for axis in sides)
        return height, width, series.size // (height * width) - has_alpha


def tiff_pixels(file: IO[bytes]) -> Array:
    """With its pages and planes as the channels, which come last."""
    import tifffile

    with _opened(file) as (series, sides, _):
        if (compression := series.keyframe.compression) in tifffile.TIFF.DECOMPRESSORS:
            pixels = series.asarray(maxworkers=1)
        elif series.keyframe.samplesperpixel == 1:  # Pillow has more codecs.
            frames = islice(ImageSequence.Iterator(Image.open(file, formats=["TIFF"])), len(series.pages))
            pixels = (
                np.stack([np.asarray(frame) for frame in frames]).astype(series.dtype).reshape(series.shape)
            )
        else:
            raise DataError(
                str(MissingExtraError(f"a TIFF with such bands and {compression.name} compression", "tiff"))
            )
    pixels = np.moveaxis(pixels, sides, (0, 1))
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    return finite(pixels.astype(np.uint8) * 255 if pixels.dtype == bool else pixels)
