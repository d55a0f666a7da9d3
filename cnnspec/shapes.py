"""The shape of one sample or feature map."""

import math
from collections.abc import Sequence

Shape = tuple[int, ...]
"""Without the batch axis; channels come last."""


def format_shape(shape: Sequence[object]) -> str:
    return "x".join(map(str, shape))


def square_picture(values: int) -> Shape | None:
    """The square grey or colour image that has this many values."""
    for channels in (1, 3):
        side = math.isqrt(values // channels)
        if side > 1 and side * side * channels == values:
            return (side, side, channels)
    return None
