"""The type and range of each sample's values, as the user has them."""

from enum import IntEnum
from typing import Any

import numpy as np

from cnnspec.data.samples import Array, ArraySamples
from cnnspec.errors import DataError

RANGE = np.dtype([("depth", "u1"), ("low", "<f8"), ("high", "<f8"), ("whole", "?")])
"""One record a sample."""


class Depth(IntEnum):
    """How values are stored, whether in a file, a Pillow image or an array."""

    BYTE = 0
    INTEGER = 1
    FLOAT = 2

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> "Depth":
        return cls.BYTE if dtype == np.uint8 else cls.INTEGER if dtype.kind in "iu" else cls.FLOAT


def ranges_of(rows: Array) -> Array:
    flat, ranges = rows.reshape(len(rows), -1), np.zeros(len(rows), RANGE)
    ranges["depth"], ranges["low"], ranges["high"] = Depth.of(rows.dtype), flat.min(1), flat.max(1)
    ranges["whole"] = rows.dtype.kind != "f" or (flat == np.rint(flat)).all(1)
    return ranges


def fits_bytes(ranges: Array) -> Array:
    return np.asarray(ranges["whole"] & (ranges["low"] >= 0) & (ranges["high"] <= 255))


def measure(samples: ArraySamples) -> Array:
    ranges = np.concatenate([ranges_of(chunk) for chunk in samples.chunks()])
    # A table's rows are kept as bytes where they fit, which says nothing of the other rows.
    ranges["depth"] = Depth.of(samples.dtype)
    finite = np.maximum(-ranges["low"], ranges["high"]) <= np.finfo(np.float32).max
    if not finite.all():
        name = samples.name(int(finite.argmin()))
        place = name if name.startswith(samples.origin) else f"sample {name} of {samples.origin}"
        raise DataError(f"{place} has a value that is NaN or infinite")
    return ranges
