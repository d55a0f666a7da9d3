"""What the training step and its kernels share, on either backend."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cnnspec.runtime.framework import keras

Tensor = Any
ops = keras.ops


@dataclass(frozen=True)
class Context:
    training: bool
    mask: Sequence[Tensor]
    """For each shard, 1 for a sample and 0 for the filler that completes a short batch."""
    count: Tensor
    _columns: dict[int, list[Tensor]] = field(default_factory=dict, init=False)

    def mask_columns(self, rows: int) -> list[Tensor]:
        """The masks of shards with so many rows a sample. Layers share them, which shortens the start."""
        if rows not in self._columns:
            self._columns[rows] = [ops.reshape(ops.tile(p[:, None], [1, rows]), (-1, 1)) for p in self.mask]
        return self._columns[rows]
