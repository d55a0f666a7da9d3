"""Reads image files, fitted to a model's input. The only place where that happens."""

import math
import threading
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, UnidentifiedImageError
from xxhash import xxh3_64_intdigest

from cnnspec.data.images.pixels import (
    TOO_LARGE,
    deep_colour_pixels,
    has_deep_colour,
    open_image,
    pixels_of,
    size_of,
    upright,
)
from cnnspec.data.images.tiff import tiff_pixels, tiff_size
from cnnspec.data.parallel import in_parallel
from cnnspec.data.resize import Fit, fit_image, fit_rows
from cnnspec.data.samples import Array, ImageFiles, rows_per_chunk
from cnnspec.data.similarity.thumbnails import THUMBNAIL_SIDE, thumbnails
from cnnspec.data.values import ranges_of
from cnnspec.errors import DataError
from cnnspec.file_kinds import foreign_kind
from cnnspec.shapes import Shape, format_shape
from cnnspec.text import counted

Purpose = Literal["training", "scoring", "predicting"]
"""For training a JPEG is decoded at a reduced size, and for predicting only the fitted pixels are worked out.

Then an 8-bit image's range is given as 0 to 255, so `predicting` is for a model that takes 255 as white.
"""
_ALL_BYTES = ranges_of(np.array([[0, 255]], np.uint8))

_READ = (
    ".jpg .jpeg .jpe .jfif .png .bmp .gif .ppm .pgm .pbm .pnm .tif .tiff .webp .avif .jp2 .heic .heif .hif"
)
_NOT_READ = frozenset({".jxl", ".dcm", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".psd", ".svg", ".eps"})
IMAGE_SUFFIXES = frozenset(_READ.split()) | _NOT_READ

_GROUPS_AHEAD = 128
"""Enough to keep decoding while the framework loads; a group is about half a megabyte at most."""
_WORTH_PROCESSES = 200
_LOOKED_AT = 200
_LARGEST_NATIVE_SIDE = 256
_PHOTO_SIDE = 128


@dataclass(frozen=True)
class Picture:
    pixels: Array
    size: Shape
    """The height, width and channels that the file has."""
    key: int
    """A hash of the file's bytes."""
    range: Array
    """One `values.RANGE`, of the pixels before they were fitted."""
    thumbnail: Array | None
    reduced: bool


@contextmanager
def _quiet() -> Iterator[None]:
    """Pillow warns of odd metadata, and of sizes that we judge ourselves."""
    # The filters are the whole process's, and two threads that swapped them would restore each other's.
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


def _other_bands(bands: int, shape: Shape) -> str:
    return f"it has {counted(bands, 'band')}, but the input has {shape[-1]}"


def sizes_in_words(sizes: Iterable[Sequence[int]]) -> str:
    """Such as `32x32x3`, or `12 sizes from 20x30x1 to 480x640x3`."""
    by_area = sorted(set(map(tuple, sizes)), key=lambda size: (size[0] * size[1], size))
    if len(by_area) == 1:
        return format_shape(by_area[0])
    return f"{len(by_area):,} sizes from {format_shape(by_area[0])} to {format_shape(by_area[-1])}"


def header_size(path: Path) -> Shape | None:
    """The height, width and channels of an image, or None if the file is no image that can be read."""
    try:
        with _quiet(), path.open("rb") as file:
            image = open_image(file)
            return size_of(image) if image else tiff_size(file)
    except Exception:  # Pillow's decoders raise many kinds of error on a damaged file.
        return None


def header_sizes(files: ImageFiles) -> Array:
    """Of some files from all over the list."""
    looked_at = files.names[:: math.ceil(len(files) / _LOOKED_AT)]
    return np.array([size for name in looked_at if (size := header_size(files.root / name))])


def usual_shape(files: ImageFiles) -> Shape:
    """The images' own shape if they agree on a small one, else a square that suits photos."""
    sizes = header_sizes(files)
    if not len(sizes):
        return (_PHOTO_SIDE, _PHOTO_SIDE, 3)
    bands = int(np.bincount(sizes[:, 2]).argmax())
    channels = bands if bands not in (1, 3) else int(sizes[np.isin(sizes[:, 2], (1, 3)), 2].max())
    sides, counts = np.unique(sizes[:, :2], axis=0, return_counts=True)
    height, width = sides[counts.argmax()].tolist()
    if counts.max() > len(sizes) * 0.8 and max(height, width) <= _LARGEST_NATIVE_SIDE:
        return (height, width, channels)
    side = min(_PHOTO_SIDE, 8 * math.ceil(np.median(np.sqrt(sizes[:, 0] * sizes[:, 1])) / 8))
    return (side, side, channels)


def read_image(path: Path, shape: Shape, fit: Fit, purpose: Purpose = "scoring") -> Picture | str:
    """The image fitted to `shape`, or why it cannot be read."""
    reduced = False
    try:
        with path.open("rb") as file:
            if (image := open_image(file)) is None:
                size, pixels = tiff_size(file), tiff_pixels(file)
            else:
                size, full = size_of(image), image.size
                if shape[-1] not in (1, 3, 4):
                    return _other_bands(size[2], shape)
                if purpose == "training" and image.format in ("JPEG", "MPO"):
                    # A JPEG decodes several times faster at a half, a quarter or an eighth of its size.
                    height, width = (max(side, THUMBNAIL_SIDE) for side in shape[:2])
                    image.draft(None, (width, height) if size[:2] == full[::-1] else (height, width))
                    reduced = image.size != full
                if has_deep_colour(image):
                    pixels = deep_colour_pixels(file)
                elif purpose == "predicting":
                    return shown_picture(upright(image), shape, fit)
                else:
                    pixels = pixels_of(upright(image))
            file.seek(0)
            key = xxh3_64_intdigest(file.read())
    except Image.DecompressionBombError:
        return TOO_LARGE
    except DataError as error:
        return str(error)
    except UnidentifiedImageError:
        if kind := foreign_kind(path):
            return "{}; {}".format(*kind)
        return "not an image, or damaged" if path.stat().st_size else "empty file"
    except Exception as error:  # Pillow's decoders raise many kinds of error on a damaged file.
        kind = foreign_kind(path)  # A camera's raw file starts as a TIFF.
        return getattr(error, "strerror", None) or ("{}; {}".format(*kind) if kind else f"damaged: {error}")
    if size[2] != shape[-1] and not (size[2] in (1, 3) and shape[-1] in (1, 3, 4)):
        return _other_bands(size[2], shape)
    rows = pixels[None]
    thumbnail = None if purpose == "predicting" else thumbnails(rows)[0]
    return Picture(fit_rows(rows, shape, fit)[0], size, key, ranges_of(rows), thumbnail, reduced)


def shown_picture(shown: Image.Image, shape: Shape, fit: Fit) -> Picture:
    """For predicting, from an image that is `upright`."""
    size = (shown.height, shown.width, min(len(shown.getbands()), 3))
    if shown.mode in ("L", "RGB"):
        return Picture(fit_image(shown, shape, fit), size, 0, _ALL_BYTES, None, False)
    rows = pixels_of(shown)[None]
    return Picture(fit_rows(rows, shape, fit)[0], size, 0, ranges_of(rows), None, False)


def read_images(
    files: ImageFiles, indices: Iterable[int], shape: Shape, fit: Fit, purpose: Purpose = "scoring"
) -> Generator[Picture | str, None, None]:
    """`read_image` on every core, in order."""
    paths, step = [files.names[index] for index in indices], min(32, rows_per_chunk(shape))
    groups = (paths[start : start + step] for start in range(0, len(paths), step))
    read = partial(_read_group, files.root, shape, fit, purpose)
    with _quiet():
        in_turn = partial(in_parallel, ahead=_GROUPS_AHEAD, forking=len(paths) >= _WORTH_PROCESSES)
        for pictures in in_turn(read, groups) if len(paths) > step else map(read, groups):
            yield from pictures


def _read_group(
    root: Path, shape: Shape, fit: Fit, purpose: Purpose, names: list[str]
) -> list[Picture | str]:
    return [read_image(root / name, shape, fit, purpose) for name in names]
