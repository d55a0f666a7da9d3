"""What the tasks whose targets are maps share."""

from __future__ import annotations

import heapq
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cnnspec.data.resize import Fit, fitted_region, resize_rows
from cnnspec.data.samples import Array
from cnnspec.shapes import Shape
from cnnspec.tasks.base import Feeding, Task

if TYPE_CHECKING:
    from PIL import Image

    from cnnspec.data.splits.split import Split

_SHOWN = 6
_ONE_SIZE = 0.8
_MUCH_LARGER = 1.5


@dataclass(frozen=True)
class MapTask(Task):
    usual_sides: Shape = ()
    """Of the training samples before they were fitted, if most had one size."""

    has_maps = True

    def for_training(self, feeding: Feeding) -> Self:
        train = feeding.dataset.train
        if train.stored.sizes is None:
            return replace(self, usual_sides=feeding.dataset.encoding.layout(train.samples).shape[:-1])  # type: ignore[arg-type]
        sizes, counts = np.unique(train.stored.sizes[train.positions, :2], axis=0, return_counts=True)
        has_one = counts.max() >= _ONE_SIZE * len(train)
        return replace(self, usual_sides=tuple(sizes[counts.argmax()].tolist()) if has_one else ())

    def wants_tiles(self, own: Shape, sides: Shape) -> bool:
        """Whether a sample is more ground at the training samples' scale, rather than one of them resized."""
        ratios = [length / usual for length, usual in zip(own, self.usual_sides, strict=False)]
        return max(ratios, default=0) > _MUCH_LARGER

    def tile_scale(self, sides: Shape) -> tuple[float, ...]:
        """What training did to each axis."""
        return tuple(side / usual for side, usual in zip(sides, self.usual_sides or sides, strict=True))

    @property
    def factors(self) -> tuple[float, ...]:
        """The output's sides over the input's; empty where they are equal."""
        return ()

    @abstractmethod
    def finished(self, output: Array, sides: Shape) -> Array:
        """The answer, from the network's output resized to these sides."""

    @abstractmethod
    def resized(self, answer: Array, sides: Shape) -> Array: ...

    def written(self, answer: Array) -> Array:
        """In the form of the training targets."""
        return answer

    @abstractmethod
    def as_image(self, answer: Array) -> Image.Image | None:
        """None where no picture can hold it."""


def unpadded(output: Array, own: Shape, fit: Fit) -> Array:
    return output[fitted_region(own, output.shape[:-1], fit)] if fit == "pad" else output


def stretched(values: Array, sides: Shape) -> Array:
    return np.asarray(resize_rows(values[None].astype(np.float32, copy=False), sides, "stretch")[0])


def with_targets(outputs: Iterable[Array], split: Split) -> Iterator[tuple[int, Array, Array]]:
    """Each sample's index, output and target."""
    done = 0
    for batch in outputs:
        indices = range(done, done := done + len(batch))
        yield from zip(indices, batch, split.take_targets(indices), strict=True)


@dataclass
class Showcase:
    """The answers of a few samples for the report: the worst, and some at random."""

    keys: Array
    _kept: tuple[list[Any], list[Any]] = field(default_factory=lambda: ([], []))

    def offer(self, index: int, score: float, answer: Callable[[], Array]) -> None:
        # The samples' hashes are in no order, so the highest are a fair choice.
        for kept, rank in zip(self._kept, (-score, int(self.keys[index])), strict=True):
            if len(kept) < _SHOWN or rank > kept[0][0]:
                (heapq.heappush if len(kept) < _SHOWN else heapq.heapreplace)(
                    kept, (rank, index, score, answer())
                )

    @property
    def galleries(self) -> dict[str, list[tuple[int, float, Array]]]:
        worst, some = ([entry[1:] for entry in sorted(kept, reverse=True)] for kept in self._kept)
        return {"Random test samples": some, "The worst": worst}


def output_sides(sides: Shape, factors: tuple[float, ...]) -> Shape:
    return tuple(
        max(1, round(side * factor)) for side, factor in zip(sides, factors or [1] * len(sides), strict=True)
    )
