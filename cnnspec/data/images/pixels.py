"""An image file's pixels as a viewer shows them, with every bit that the file has."""

import math
import sys
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from cnnspec.data.samples import Array
from cnnspec.errors import DataError
from cnnspec.shapes import Shape

MAX_PIXELS = 120_000_000
TOO_LARGE = f"past the limit of {MAX_PIXELS:,} pixels"

# Not all that Pillow knows: it would hand an EPS file to Ghostscript, which runs it.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PLANAR_CONFIGURATION, _BITS_PER_SAMPLE = 284, 258
# Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def open_image(file: IO[bytes]) -> Image.Image | None:
    """None for a TIFF that Pillow cannot read rightly, which `tiff_pixels` can."""
    file.seek(0)
    start = file.read(4)
    is_tiff = start in _TIFF_STARTS
    # Loading all of Pillow's formats takes longer than reading a picture.
    Image.preinit() if start.startswith((b"\xff\xd8", b"\x89PNG")) else Image.init()
    try:
        image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    except UnidentifiedImageError:
        if is_tiff:
            return None
        raise
    if image.width * image.height > MAX_PIXELS:
        raise DataError(f"{image.width}x{image.height} is {TOO_LARGE}")
    tags = getattr(image, "tag_v2", {})
    bits = tags.get(_BITS_PER_SAMPLE, ())
    return None if tags.get(_PLANAR_CONFIGURATION) == 2 and len(bits) > 1 and bits[0] > 8 else image


def size_of(image: Image.Image) -> Shape:
    """The height, width and channels, from the header."""
    # A PNG's getexif decodes the whole image, so it is asked only when the header has some.
    has_exif = image.format != "PNG" or "exif" in image.info
    on_side = (
        has_exif and image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    )
    height, width = image.size if on_side else image.size[::-1]
    return (height, width, 1 if Image.getmodebase(image.mode) == "L" and image.mode != "P" else 3)


def upright(image: Image.Image) -> Image.Image:
    """Loaded and turned as a viewer turns it: grey, RGB or RGBA, in the type that the image has."""
    image.load()
    if ("exif" in image.info or "xmp" in image.info) and image.getexif().get(
        ExifTags.Base.Orientation, 1
    ) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return image
    if image.has_transparency_data:
        return image.convert("RGBA")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def as_shown(image: Image.Image) -> Array:
    """As (height, width, channels)."""
    return pixels_of(upright(image))


def pixels_of(shown: Image.Image) -> Array:
    return _finite(np.asarray(shown)).reshape(shown.height, shown.width, -1)


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def has_deep_colour(image: Image.Image) -> bool:
    """Whether loading this image would drop half of its bits."""
    tiles = getattr(image, "tile", None)
    return bool(tiles) and _raw_mode(tiles[0])[:-1] in ("RGB;16", "RGBA;16", "RGBX;16")  # type: ignore[index]


def deep_colour_pixels(file: IO[bytes]) -> Array:
    high, low = open_image(file), open_image(file)
    assert high and low
    for index, tile in enumerate(tiles := low.tile):  # type: ignore[attr-defined]
        mode = _raw_mode(tile)[:-1] + _OTHER_ORDER[_raw_mode(tile)[-1]]
        tiles[index] = tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
    return np.asarray(as_shown(high).astype(np.uint16) << 8 | as_shown(low))


def tiff_pixels(file: IO[bytes] | Path) -> Array:
    import tifffile

    with tifffile.TiffFile(file, offset=0) as tiff:
        page = tiff.pages.first
        if math.prod(page.shape) > 4 * MAX_PIXELS or page.imagewidth * page.imagelength > MAX_PIXELS:
            raise DataError(f"{page.imagewidth}x{page.imagelength} is {TOO_LARGE}")
        if page.samplesperpixel not in (1, 3, 4) or page.dtype is None or page.dtype.kind not in "iuf":
            raise DataError(f"a TIFF with {page.samplesperpixel} bands of {page.dtype} cannot be read")
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise DataError("this TIFF's compression needs `pip install imagecodecs`")
        pixels = page.asarray(maxworkers=1)
        return _finite(
            np.moveaxis(pixels, page.axes.index("S"), -1) if "S" in page.axes else pixels[..., None]
        )


def _finite(pixels: Array) -> Array:
    """Float images mark the pixels that have no data as NaN."""
    return np.nan_to_num(pixels, posinf=0, neginf=0) if pixels.dtype.kind == "f" else pixels
