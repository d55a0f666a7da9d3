"""The scale of a model's input: settled once from the training data, then applied to each sample alone."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.data.values import Depth
from cnnspec.errors import DataError

# Real 8-bit data is brighter than this somewhere; what never is has a smaller range, as `digits` has.
_DIM = 32
# Resampling and noise leave fractions somewhat outside 0 to 1.
_LARGEST_FRACTION = 2
_UNDERSHOOT = 0.05
# Only 16-bit data passes the top of 14 bits.
_TOP_OF_14_BITS = 16383
_HOW_TO_STATE = "Give the value that stands for white with `--value-range`, or `value_range=` in Python"


@dataclass(frozen=True)
class Scale:
    peak: float | None
    """The value that stands for white in the model's input; None for signals with no such bound."""
    whites: Mapping[Depth, float] = field(default_factory=dict)
    """What stood for white in the training samples of each depth."""
    whole: bool = True
    """Whether the training values were all whole numbers."""
    dimmest: float = 255.0
    """The largest value of the darkest training sample that was not blank."""

    @classmethod
    def of(cls, ranges: Array, *, pictures: bool, files: bool, stated: float | None = None) -> "Scale":
        """The commonest depth sets the peak. `stated` is the user's word for it."""
        counts = np.bincount(ranges["depth"])
        by_depth = {Depth(n): ranges[ranges["depth"] == n] for n in np.flatnonzero(counts).tolist()}
        main, whites = Depth(int(counts.argmax())), dict[Depth, float]()
        for depth, own in by_depth.items():
            if depth == Depth.BYTE and (files or len(by_depth) > 1) and not (stated and len(by_depth) == 1):
                whites[depth] = 255.0
            else:
                whites[depth] = stated or _white(own, pictures) or 0.0
        highs = by_depth[main]["high"]
        dimmest = float(highs[highs > 0].min()) if highs.max() > 0 else 0.0
        return cls(whites[main] or None, whites, bool(by_depth[main]["whole"].all()), dimmest)

    @property
    def takes_255_as_white(self) -> bool:
        """In any 8-bit sample, whatever its own range."""
        return self.peak is not None and self.whites.get(Depth.BYTE) == 255

    def factors(
        self, ranges: Array, name: Callable[[int], str], *, pictures: bool, stated: float | None = None
    ) -> Array:
        """What brings each sample to the model's scale. Raises DataError where that is not clear."""
        if self.peak is None:
            self._require_training_depth(ranges, name, pictures)
            return np.ones(len(ranges), np.float32)
        if stated:
            is_byte = ranges["depth"] == Depth.BYTE
            stated_whites = np.where(is_byte & ~is_byte.all(), 255, stated)
            return np.asarray(self.peak / stated_whites, np.float32)
        if self.takes_255_as_white and (ranges["depth"] == Depth.BYTE).all():
            return np.full(len(ranges), self.peak / 255, np.float32)
        distinct, first, inverse = np.unique(ranges, return_index=True, return_inverse=True)
        whites = np.array([self._white_of(pictures, *each) or 0 for each in distinct.tolist()], np.float64)
        if not whites.all():
            index = int(first[whites == 0].min())
            raise DataError(
                f"the scale of {name(index)} is not clear: its values run from {ranges['low'][index]:g} to "
                f"{ranges['high'][index]:g}, and the training data's from 0 to {self.peak:g}. {_HOW_TO_STATE}"
            )
        return np.asarray((self.peak / whites)[inverse], np.float32)

    def _require_training_depth(self, ranges: Array, name: Callable[[int], str], pictures: bool) -> None:
        is_byte = ranges["depth"] == Depth.BYTE
        if pictures and is_byte.any():
            raise DataError(
                f"{name(int(is_byte.argmax()))} has 8-bit pixels, but the training values are not plain "
                "pixels (standardised ones, perhaps); pass floats that are prepared as the training data was"
            )

    def _white_of(self, picture: bool, depth: Depth, low: float, high: float, whole: bool) -> float | None:
        peak, known = self.peak, self.whites.get(depth)
        assert peak is not None
        if high <= 0:
            return known or peak
        if depth == Depth.FLOAT and high <= _LARGEST_FRACTION < (known or peak):
            saw_dark_samples = self.dimmest <= 2 * _LARGEST_FRACTION
            if not self.whole:
                return peak if saw_dark_samples or not picture else None
            if not whole or (high == 1 and not saw_dark_samples):
                return 1.0 if low >= -_UNDERSHOOT * _LARGEST_FRACTION else None
        if known and (high <= 2 * known or known > 255 or (known == 255 and high <= _TOP_OF_14_BITS)):
            return known
        if depth == Depth.BYTE:
            if peak > 255:
                # An 8-bit export of a deep picture, unless the deep pictures were as dark as that.
                return 255.0 if picture and self.dimmest > 2 * 255 else None if picture else peak
            return peak if self.whole and high <= 2 * peak else 255.0
        if high <= (peak if whole and peak >= 255 else 2 * peak):
            return peak
        if high <= 255 and (whole or (picture and high > _DIM)):
            return 255.0
        if not picture:
            return peak
        return 65535.0 if whole and not known and _TOP_OF_14_BITS < high <= 65535 else None


def _white(ranges: Array, pictures: bool) -> float | None:
    """The top of the usual range that holds these values, or None if there is no such range."""
    low, high, whole = float(ranges["low"].min()), float(ranges["high"].max()), bool(ranges["whole"].all())
    if not whole and high <= 1 + _UNDERSHOOT:
        # Small readings, such as volts, are not fractions of anything.
        return 1.0 if low >= -_UNDERSHOOT * high and high > 1 / _DIM else None
    if low < -1e-3:
        return None
    if whole and high <= 16:
        return max(high, 1.0)
    if whole or (pictures and high > _DIM):
        return 2.0 ** max(8, math.ceil(math.log2(high + 0.999))) - 1
    return None


def require_one_scale(factors: Array, ranges: Array, name: Callable[[int], str]) -> None:
    """An array has one scale, so samples of it that seem to differ leave that scale unclear."""
    lit = np.flatnonzero(ranges["high"] > 0)
    if len(odd := lit[factors[lit] != factors[lit[:1]]]):
        first, other = int(lit[0]), int(odd[0])
        raise DataError(
            f"the scale is not clear: the values of {name(first)} run up to {ranges['high'][first]:g}, and "
            f"those of {name(other)} up to {ranges['high'][other]:g}. {_HOW_TO_STATE}"
        )
