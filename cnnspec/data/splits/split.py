"""Some of the decoded samples, with their targets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cnnspec.data.encoding.arrays import hash_rows
from cnnspec.data.maps import Maps
from cnnspec.data.samples import Array, ImageFiles, Samples, rows_per_chunk
from cnnspec.data.storage import Stored
from cnnspec.shapes import Shape

# Enough for a mean and a deviation that are good to a percent or so.
_MEASURED_SAMPLES = 2000
_MEASURED_VALUES = 4_000_000
_FOR_EACH_SAMPLE = ("targets", "strata", "positions", "factors", "groups")


@dataclass(frozen=True, eq=False)
class Split:
    """Splits share their storage. Each array here has an entry for each sample."""

    targets: Array
    strata: Array
    shape: Shape
    samples: Samples
    stored: Stored
    positions: Array
    """Where each sample is in `samples` and `stored`."""
    factors: Array
    """What brings each sample's stored values to the model's scale."""
    groups: Array
    """Equal for samples that belong together: copies of a picture, or the pictures of one patient."""
    maps: Maps | None = None
    """For targets that are maps; `targets` then has places among these."""
    noise: tuple[float, ...] = ()
    """By channel, the deviation of noise that is added, the same each time, and clipped at `white`."""
    white: float | None = None

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32) if self._is_scaled or self.noise else self.stored.rows.dtype

    @property
    def keys(self) -> Array:
        return np.asarray(self.stored.keys[self.positions])

    @property
    def identities(self) -> Array:
        return np.asarray(self.stored.identities[self.positions])

    @property
    def thumbnails(self) -> Array:
        return np.asarray(self.stored.thumbnails[self.positions])

    @property
    def has_files(self) -> bool:
        return isinstance(self.samples, ImageFiles)

    @cached_property
    def _is_scaled(self) -> bool:
        return bool((self.factors != 1).any())

    def take(self, indices: ArrayLike) -> Array:
        """A new array of shape (len(indices), *shape): uint8 for 8-bit images, else float32."""
        chosen = np.asarray(indices, np.intp)
        rows = self.stored.rows[self.positions[chosen]].reshape(-1, *self.shape)
        rows = scaled(rows, self.factors[chosen]) if self._is_scaled else rows
        if not self.noise:
            return rows
        draws = map(np.random.default_rng, self.stored.keys[self.positions[chosen]].tolist())
        noise = np.array([each.standard_normal(self.shape, np.float32) for each in draws])
        rows = rows + np.array(self.noise) * noise.reshape(rows.shape)
        return np.asarray(rows.clip(0, self.white) if self.white else rows, np.float32)

    def take_targets(self, indices: ArrayLike) -> Array:
        targets = np.asarray(self.targets[np.asarray(indices, np.intp)])
        return self.maps.rows[targets] if self.maps else targets

    @property
    def target_keys(self) -> Array:
        """A 64-bit hash of each sample's target."""
        return np.asarray(self.maps.keys[self.targets]) if self.maps else hash_rows(self.targets)

    @property
    def has_classes(self) -> bool:
        return self.maps is None and self.targets.ndim == 1

    def spread_indices(self) -> Array:
        """Samples from all over the split, few enough to be measured at once."""
        count = min(len(self), _MEASURED_SAMPLES, max(8, _MEASURED_VALUES // prod(self.shape)))
        return np.linspace(0, len(self) - 1, count).astype(int)

    def chunks(self) -> Iterator[Array]:
        step = rows_per_chunk(self.shape)
        return (self.take(range(start, min(start + step, len(self)))) for start in range(0, len(self), step))

    def name(self, index: int) -> str:
        return self.samples.name(int(self.positions[index]))

    def subset(self, mask: Array) -> "Split":
        return replace(self, **{name: getattr(self, name)[mask] for name in _FOR_EACH_SAMPLE})

    def joined(self, other: "Split") -> "Split":
        """With the samples of another split of the same storage."""
        pairs = {name: (getattr(self, name), getattr(other, name)) for name in _FOR_EACH_SAMPLE}
        both: dict[str, Any] = {name: np.concatenate(pair) for name, pair in pairs.items()}
        return replace(self, **both)


def scaled(rows: Array, factors: Array) -> Array:
    return np.asarray(rows * factors.reshape(-1, *[1] * (rows.ndim - 1)), np.float32)
