"""Decodes an image file into the picture that a viewer shows. The only place where that happens."""

import math
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from xxhash import xxh3_64_intdigest

from cnnspec.data.fitting import Fit, fit_rows
from cnnspec.data.parallel import in_parallel
from cnnspec.data.samples import Array, ImageFiles, rows_per_chunk
from cnnspec.layers.call import Shape

MAX_PIXELS = 120_000_000

# Not all that Pillow knows: it would hand an EPS file to Ghostscript, which runs it.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")
_READ = ".jpg .jpeg .jpe .jfif .png .bmp .gif .ppm .pgm .pbm .pnm .tif .tiff .webp .avif .jp2"
_NOT_READ = frozenset(
    {".heic", ".heif", ".jxl", ".dcm", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".psd", ".svg", ".eps"}
)
IMAGE_SUFFIXES = frozenset(_READ.split()) | _NOT_READ

_TOO_LARGE = f"past the limit of {MAX_PIXELS:,} pixels"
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


@contextmanager
def _quiet() -> Iterator[None]:
    """Pillow warns of odd metadata, and of sizes that we judge ourselves."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


def _open(file: IO[bytes] | Path) -> Image.Image:
    Image.init()
    return Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])


def _size(image: Image.Image) -> Shape:
    # A PNG's getexif decodes the whole image, so it is asked only when the header has some.
    has_exif = image.format != "PNG" or "exif" in image.info
    on_side = (
        has_exif and image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    )
    height, width = image.size if on_side else image.size[::-1]
    return (height, width, 1 if Image.getmodebase(image.mode) == "L" and image.mode != "P" else 3)


def header_size(path: Path) -> Shape | None:
    """The height, width and channels of an image, or None if the file is no image that can be read."""
    try:
        with _quiet(), _open(path) as image:
            return _size(image)
    except Exception:  # Pillow's decoders raise many kinds of error on a damaged file.
        return None


def usual_shape(files: ImageFiles) -> Shape:
    """The images' own shape if they agree on a small one, else a square that suits photos."""
    looked_at = files.names[:: math.ceil(len(files) / _LOOKED_AT)]
    sizes = np.array([size for name in looked_at if (size := header_size(files.root / name))])
    if not len(sizes):
        return (_PHOTO_SIDE, _PHOTO_SIDE, 3)
    channels = int(sizes[:, 2].max())
    sides, counts = np.unique(sizes[:, :2], axis=0, return_counts=True)
    height, width = sides[counts.argmax()].tolist()
    if counts.max() > len(sizes) * 0.8 and max(height, width) <= _LARGEST_NATIVE_SIDE:
        return (height, width, channels)
    side = min(_PHOTO_SIDE, 8 * math.ceil(np.median(np.sqrt(sizes[:, 0] * sizes[:, 1])) / 8))
    return (side, side, channels)


def as_shown(image: Image.Image) -> Array:
    """Upright, on white, 8 bits a channel: (height, width, 1 or 3)."""
    image.load()
    if "exif" in image.info or "xmp" in image.info:
        image = (
            ImageOps.exif_transpose(image)
            if image.getexif().get(ExifTags.Base.Orientation, 1) != 1
            else image
        )
    if image.mode.startswith(("I", "F")):
        return _eight_bits(np.asarray(image, np.float32), image.mode)[..., None]
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    return np.asarray(image).reshape(image.height, image.width, -1)


def _eight_bits(values: Array, mode: str) -> Array:
    """Pillow's own conversion would clip everything above 255."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    low, high = min(0.0, float(values.min())), float(values.max())
    usual_peaks = (1, 255, 65535) if mode == "F" else (65535,)
    peak = next((peak for peak in usual_peaks if high <= peak), high)
    return np.asarray(np.rint((values - low) * (255 / (peak - low))), np.uint8)


def read_image(path: Path, shape: Shape, fit: Fit) -> Picture | str:
    """The image fitted to `shape`, or why it cannot be read."""
    try:
        with path.open("rb") as file, _open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                return f"{image.width}x{image.height} is {_TOO_LARGE}"
            size = _size(image)
            # A JPEG decodes several times faster at a half, a quarter or an eighth of its size.
            upright = size[:2] == (image.height, image.width)
            image.draft(None, (shape[1], shape[0]) if upright else (shape[0], shape[1]))
            pixels = as_shown(image)
            file.seek(0)
            key = xxh3_64_intdigest(file.read())
    except Image.DecompressionBombError:
        return _TOO_LARGE
    except UnidentifiedImageError:
        if path.suffix.lower() in _NOT_READ:
            return f"{path.suffix[1:].upper()} cannot be read; convert it to JPEG or PNG"
        return "not an image, or damaged" if path.stat().st_size else "empty file"
    except Exception as error:  # Pillow's decoders raise many kinds of error on a damaged file.
        return getattr(error, "strerror", None) or f"damaged: {error}"
    return Picture(fit_rows(pixels[None], shape, fit)[0], size, key)


def read_images(
    files: ImageFiles, indices: Iterable[int], shape: Shape, fit: Fit
) -> Generator[Picture | str, None, None]:
    """`read_image` on every core, in order."""
    paths, step = [files.names[index] for index in indices], min(32, rows_per_chunk(shape))
    groups = (paths[start : start + step] for start in range(0, len(paths), step))
    read = partial(_read_group, files.root, shape, fit)
    with _quiet():
        for pictures in in_parallel(read, groups, _GROUPS_AHEAD, forking=len(paths) >= _WORTH_PROCESSES):
            yield from pictures


def _read_group(root: Path, shape: Shape, fit: Fit, names: list[str]) -> list[Picture | str]:
    return [read_image(root / name, shape, fit) for name in names]
