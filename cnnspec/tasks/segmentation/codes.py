"""What marks a class in a mask, as one whole number: a grey level, a palette's index or a colour."""

import colorsys
import re
from collections.abc import Sequence

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.errors import UsageError
from cnnspec.text import quoted

COLOUR = 1 << 24
"""Added to a colour's three bytes. A grey has its level for a code, however it is stored."""
IGNORED = 255
"""In place of a class's number, where a position is not scored."""


def colour_codes(colours: Array) -> Array:
    red, green, blue = np.moveaxis(colours.astype(np.int32), -1, 0)
    return np.asarray(np.where((red == green) & (green == blue), red, COLOUR | red << 16 | green << 8 | blue))


def name_of(code: int, as_colour: bool) -> str:
    return f"#{code - COLOUR if code >= COLOUR else code * 0x010101:06x}" if as_colour else str(code)


def colour_of(name: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(name[1:]))


def code_of(name: str) -> int:
    if re.fullmatch(r"-?\d{1,7}", name):
        return int(name)
    if re.fullmatch("#[0-9a-fA-F]{6}", name):
        return int(colour_codes(np.array(colour_of(name))))
    raise UsageError(f'`ignore` takes a number, a colour such as "#e0e0c0", or `none`; not {quoted(name)}')


def distinct_colours(count: int) -> list[str]:
    """For classes that have none of their own. The first, which is mostly the background, is dark."""
    shades = (
        colorsys.hsv_to_rgb(n * 0.381966 % 1, 0.85 - n % 3 * 0.15, 1 - n // 3 % 2 * 0.3)
        for n in range(count - 1)
    )
    return ["#202020", *("#" + bytes(round(255 * part) for part in shade).hex() for shade in shades)]


def overlaid(sample: Array, white: float | None, numbers: Array, colours: Sequence[str]) -> Array:
    """A picture as RGB bytes, under its classes' colours."""
    sample = sample[..., : 3 if sample.shape[-1] >= 3 else 1].astype(np.float32)
    shares = sample / white if white else (sample - sample.min()) / (np.ptp(sample) or 1)
    table, opacity = (
        np.zeros((256, 3), np.float32),
        np.where(numbers == IGNORED, 0, np.float32(0.6))[..., None],
    )
    table[: len(colours)] = list(map(colour_of, colours))
    return np.asarray((255 * shares * (1 - opacity) + table[numbers] * opacity).clip(0, 255), np.uint8)
