"""Measures the training values, and chooses the scaling that goes before the network."""

import re
from dataclasses import dataclass
from math import ceil, log2

import numpy as np

from cnnspec.compiler.additions import Scaling
from cnnspec.data.dataset import Dataset
from cnnspec.data.samples import Array
from cnnspec.data.splits.split import Split

# A code lies this many times as far from the middle as any true value.
_GAP = 5
_LARGEST_SHARE_OF_CODES = 0.25
_FEWEST_LEVELS = 16
_INTEGER_LIMITS = (255, 32767, 32768, 65535, 2**31)
# Outside these, a network with Keras's first weights learns slowly or not at all.
_SMALLEST_DEVIATION, _LARGEST_VALUE = 0.02, 10
# From this many deviations on, six digits of the mean are too few.
_LARGE_OFFSET = 100


@dataclass(frozen=True)
class Spread:
    """The training values of each channel, without any missing-value codes."""

    mean: Array
    deviation: Array
    codes: tuple[float, ...] = ()
    reach: float = 0.0
    """With codes, how many deviations the furthest true value lies from the mean."""


def measure_spread(dataset: Dataset, find_codes: bool = True) -> Spread:
    """By channel, but as a whole for flattened pixels."""
    train, encoding = dataset.train, dataset.encoding
    is_flattened = len(dataset.shape) == 1 and (encoding.takes_pictures or (encoding.peak or 256) <= 255)
    channels = 1 if is_flattened else dataset.shape[-1]
    values = _by_channel(train.take(train.spread_indices()), channels)
    # In an 8-bit picture, 255 is white however dark the rest is.
    is_picture = train.dtype == np.uint8 and encoding.takes_pictures
    codes = _codes(train, values) if find_codes and not is_picture else []
    if not any(codes):
        return Spread(values.mean(1, dtype=np.float64), values.std(1, dtype=np.float64))

    def true_values(values: Array) -> Array:
        return np.stack(
            [np.where(np.isin(row, own), np.nan, row) for row, own in zip(values, codes, strict=True)]
        )

    kept = true_values(values).astype(np.float64)
    mean, deviation = np.nanmean(kept, 1), np.nanstd(kept, 1)
    unit = np.where(deviation > 0, deviation, np.inf)[:, None]
    distances = (
        np.abs(true_values(_by_channel(rows, channels)) - mean[:, None]) / unit for rows in train.chunks()
    )
    reach = max(float(np.nan_to_num(each).max()) for each in distances)
    return Spread(mean, deviation, tuple(sorted({code for own in codes for code in own})), reach)


def _by_channel(rows: Array, channels: int) -> Array:
    return rows.reshape(-1, channels).T.astype(np.float32, order="C")


def _codes(train: Split, values: Array) -> list[list[float]]:
    """Each channel's. The samples with the extremes are looked at too, since a code may be very rare."""
    ranges = train.stored.ranges[train.positions]
    extremes = _by_channel(train.take([ranges["low"].argmin(), ranges["high"].argmax()]), len(values))
    return [_channel_codes(row) for row in np.hstack([values, extremes])]


def _channel_codes(values: Array) -> list[float]:
    levels, counts = np.unique(values, return_counts=True)
    middle = float(levels[len(levels) // 2])
    distances = np.abs(levels.astype(np.float64) - middle)
    outer = np.sort(distances)[len(levels) // 2 :]
    gaps = np.flatnonzero((outer[1:] > _GAP * outer[:-1]) & (outer[:-1] > 0))
    for gap in gaps.tolist():
        is_far = distances > outer[gap]
        far = levels[is_far].tolist()
        # Clipping one value on each side loses nothing. Clipping several could, if they are true signal.
        others = [value for value in far if not _looks_like_a_code(value)]
        is_lossless = max(sum(v < middle for v in others), sum(v > middle for v in others)) == 1
        is_plain = not others or (is_lossless and len(levels) > _FEWEST_LEVELS)
        if is_plain and counts[is_far].sum() <= _LARGEST_SHARE_OF_CODES * len(values):
            return list(far)
    return []


def _looks_like_a_code(value: float) -> bool:
    size = abs(value)
    is_repeated_digit = re.match(r"([7-9])\1\1|99\.[09]0?$|99\.99", f"{size:.2f}")
    return (
        size >= 1e15 or size in _INTEGER_LIMITS or value in (-128, -1000, -10_000) or bool(is_repeated_digit)
    )


def unit_scaling_suits(dataset: Dataset, spread: Spread) -> bool:
    """Whether dividing by the value of white, if there is one, leaves values that suit a network."""
    if dataset.train.dtype == np.uint8:
        return not spread.codes
    mean, deviation = np.abs(spread.mean) * dataset.value_scale, spread.deviation * dataset.value_scale
    varying = deviation[deviation > 0]
    # Among a vector's many values, some are nearly constant in any data.
    typical = 1 if not len(varying) else np.median(varying) if len(dataset.shape) == 1 else varying.min()
    is_moderate = max(mean.max(), deviation.max()) <= _LARGEST_VALUE
    return bool(not spread.codes and is_moderate and typical >= _SMALLEST_DEVIATION)


def standard_scaling(spread: Spread, fallback: float, exact_offsets: bool = True) -> Scaling:
    """To mean 0 and deviation 1. `fallback` is the factor for a channel that never varies."""
    bound = 2.0 ** ceil(log2(max(spread.reach, 2))) if spread.codes else None
    scales, offsets = [], []
    for mean, deviation in zip(spread.mean.tolist(), spread.deviation.tolist(), strict=True):
        scale = (1 / deviation if deviation > 0 else fallback) / (bound or 1)
        if exact_offsets and abs(mean * scale) * (bound or 1) > _LARGE_OFFSET:
            # With a power of two, float32 computes `x * scale + offset` without rounding.
            scale = 2.0 ** round(log2(scale))
            offset = -float(np.float32(mean)) * scale
        else:
            # Rounded, so that the saved model and exported source read well.
            scale, offset = float(f"{scale:.6g}"), float(f"{-mean * scale:.6g}")
        scales.append(scale)
        offsets.append(offset)
    return Scaling(scales, offsets, bound) if len(scales) > 1 else Scaling(scales[0], offsets[0], bound)
