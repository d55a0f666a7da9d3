"""An image file's pixels as a viewer shows them, with every bit that the file has."""

import ctypes
import logging
import re
import sys
from contextlib import suppress
from functools import cache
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
_BITS_PER_SAMPLE, _DESCRIPTION, _SAMPLES_PER_PIXEL, _PLANAR_CONFIGURATION = 258, 270, 277, 284
_EXTRA_SAMPLES, _SAMPLE_FORMAT, _UNSPECIFIED = 338, 339, 0
_HEIF = re.compile(rb"ftyp(hei[cxms]|hev[cx]|m[is]f1(?!.*avif).*hei[cx])", re.DOTALL)
# Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


# Without a handler, Python prints these libraries' complaints about a file beside our own message.
for _name in ("PIL", "tifffile"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


@cache
def _silence_libtiff() -> None:
    """It prints what Pillow then raises as well. Where it is linked statically, it cannot be reached."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)  # type: ignore[attr-defined]


def open_image(file: IO[bytes]) -> Image.Image | None:
    """None for a TIFF that Pillow cannot read rightly, which `tiff_pixels` can."""
    file.seek(0)
    start = file.read(4)
    is_tiff = start in _TIFF_STARTS
    if _HEIF.match(file.read(32)):
        from pillow_heif import HeifImageFile  # Registering it would change a host program's Pillow.

        file.seek(0)
        try:
            return _within_limit(HeifImageFile(file))
        except (SyntaxError, ValueError, EOFError, RuntimeError):
            raise DataError("a HEIC file that holds no whole picture") from None
    if is_tiff:
        _silence_libtiff()
    # Loading all of Pillow's formats takes longer than reading a picture.
    Image.preinit() if start.startswith((b"\xff\xd8", b"\x89PNG")) else Image.init()
    try:
        image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    except UnidentifiedImageError:
        if is_tiff:
            return None
        raise
    return None if is_tiff and _needs_tifffile(image) else _within_limit(image)


def _within_limit(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise DataError(f"{image.width}x{image.height} is {TOO_LARGE}")
    return image


def _needs_tifffile(image: Any) -> bool:
    """Whether Pillow would drop a band, a page that is one, a sign or some bits."""
    tags = image.tag_v2
    bits, bands = tags.get(_BITS_PER_SAMPLE, (1,)), tags.get(_SAMPLES_PER_PIXEL, 1)
    is_deep_planar = tags.get(_PLANAR_CONFIGURATION) == 2 and len(bits) > 1 and bits[0] > 8
    has_own_sign = (
        tags.get(_SAMPLE_FORMAT, (1,))[0] == 2 if bits[0] == 8 else bits[0] == 32 and image.mode == "I"
    )
    has_spare_band = _UNSPECIFIED in tags.get(_EXTRA_SAMPLES, ()) or bands > len(image.getbands())
    is_stack = image.is_animated and (
        (bands == 1 and image.mode not in ("1", "P")) or '"shape"' in str(tags.get(_DESCRIPTION))
    )
    return bool(is_deep_planar or has_own_sign or has_spare_band or is_stack)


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
    return finite(np.asarray(shown)).reshape(shown.height, shown.width, -1)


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


def finite(pixels: Array) -> Array:
    """Float images mark the pixels that have no data as NaN."""
    return np.nan_to_num(pixels, posinf=0, neginf=0) if pixels.dtype.kind == "f" else pixels
