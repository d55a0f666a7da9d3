"""The range of the data's values, so that they are scaled exactly once."""

import math
from dataclasses import dataclass

import numpy as np

from cnnspec.data.samples import ArraySamples
from cnnspec.errors import DataError

# Real 8-bit data is brighter than this somewhere; what never is has a smaller range, as `digits` has.
_DIM = 32
# Resampling leaves floats slightly outside their range.
_SLACK = 1e-3


@dataclass(frozen=True)
class Values:
    low: float
    high: float
    whole: bool

    @property
    def fits_bytes(self) -> bool:
        return self.whole and self.low >= 0 and self.high <= 255

    def peak(self, picture: bool) -> float | None:
        """The value that stands for white, or None for signals with no such bound."""
        if self.low < -_SLACK:
            return None
        if self.high <= 1 + _SLACK:
            return 1.0
        if self.whole and self.high <= 16:
            return self.high
        if self.whole or (picture and self.high > _DIM):
            return 2.0 ** max(8, math.ceil(math.log2(self.high + 1 - _SLACK))) - 1
        return None

    def factor_to(self, peak: float | None) -> float:
        """What brings these values to 0..peak, if they are plainly on the other of the two usual scales."""
        if peak is None:
            return 1.0
        own = self.peak(picture=True)
        if own == 1 and not self.whole:
            return peak
        if own == 255 and self.high > max(_DIM, 2 * peak):
            return peak / 255
        return 1.0


IMAGE_VALUES = Values(0, 255, whole=True)


def measure(samples: ArraySamples) -> Values:
    low, high, whole, start = math.inf, -math.inf, True, 0
    for chunk in samples.chunks():
        least, most = float(chunk.min()), float(chunk.max())
        largest = float(np.finfo(np.float32).max)
        if not -largest <= least <= most <= largest:
            row = np.argmin((np.abs(chunk) <= largest).reshape(len(chunk), -1).all(axis=1))
            name = samples.name(start + int(row))
            place = name if name.startswith(samples.origin) else f"sample {name} of {samples.origin}"
            raise DataError(f"{place} has a value that is NaN or infinite")
        low, high, start = min(low, least), max(high, most), start + len(chunk)
        if samples.dtype == np.uint8 and high > _DIM:
            return IMAGE_VALUES
        whole = whole and (chunk.dtype.kind != "f" or bool((chunk == np.rint(chunk)).all()))
    return Values(low, high, whole)
