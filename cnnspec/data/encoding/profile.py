"""What the training samples look like overall, so that inputs plainly unlike them can be pointed out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cnnspec.data.encoding.arrays import Encoding
from cnnspec.data.samples import Array
from cnnspec.text import listed

_MEAN, _BORDER, _DEVIATION = range(3)
_DEVIATION_RATIO = 4


def statistics(rows: Array, encoding: Encoding) -> Array:
    """Each sample's mean, the mean of its border (for other than a picture, its mean), and its deviation."""
    # Bytes cannot overflow float32, in which this takes a fraction of a prediction's time.
    flat: Array = rows.reshape(len(rows), -1).astype(np.float32 if rows.dtype == np.uint8 else np.float64)
    mean = border = np.einsum("ij->i", flat) / flat.shape[1]
    if len(encoding.picture_shape) == 3:
        pictures = flat.reshape(-1, *encoding.picture_shape)
        border = (pictures[:, [0, -1]].mean((1, 2, 3)) + pictures[:, :, [0, -1]].mean((1, 2, 3))) / 2
    flat -= mean[:, None]
    deviation = np.sqrt(np.einsum("ij,ij->i", flat, flat) / flat.shape[1])
    return np.stack([mean, border, deviation], 1, dtype=np.float64)


@dataclass(frozen=True)
class Profile:
    """The bounds of `statistics`, well outside those of any training sample."""

    lowest: tuple[float, ...]
    highest: tuple[float, ...]

    @classmethod
    def of(cls, training: Array) -> "Profile":
        low, high = training.min(0), training.max(0)
        margin = np.maximum((high - low) / 4, np.median(training[:, _DEVIATION]) / 2)
        lowest, highest = low - margin, high + margin
        lowest[_DEVIATION] = low[_DEVIATION] / _DEVIATION_RATIO
        highest[_DEVIATION] = high[_DEVIATION] * _DEVIATION_RATIO
        return cls(tuple(lowest.tolist()), tuple(highest.tolist()))

    def _outside(self, found: Array) -> Array:
        return np.asarray((found < self.lowest) | (found > self.highest))

    def notes(self, found: Array, name: Callable[[int], str], encoding: Encoding) -> list[str]:
        odd = np.flatnonzero(self._outside(found).any(1))
        if not len(odd):
            return []
        inverse = found[odd]
        inverse[:, :_DEVIATION] = (encoding.peak or 0) - inverse[:, :_DEVIATION]
        if encoding.peak and encoding.takes_pictures and self._outside(inverse).any(1).mean() < 0.5:
            how = "like their inverse, with light and dark swapped"
        else:
            which = int(self._outside(found[odd]).sum(0).argmax())
            is_above = np.median(found[odd, which]) > self.highest[which]
            words = ("varied", "flat") if which == _DEVIATION else ("high", "low")
            how = f"the values are too {words[0] if is_above else words[1]}"
        count = "The input is" if len(found) == 1 else f"{len(odd):,} of {len(found):,} inputs are"
        return [
            f"{count} unlike the training samples ({how}), so the answers may be wrong: "
            f"{listed(map(name, odd.tolist()), 3)}."
        ]
