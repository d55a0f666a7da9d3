"""Runs a network of one size over a sample of any size, with no seams.

Tiles overlap by half. Each counts most at its centre and hardly at all at its edge, where it sees least.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import product

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.shapes import Shape
from cnnspec.tasks.mapping import output_sides

_ALIGNED = 32
"""Tiles start at multiples of this where they can, so that every pool's windows lie alike in all of them."""


def _starts(length: int, side: int) -> range:
    step = max(side // 2, 1)
    step -= step % _ALIGNED if step > _ALIGNED else 0
    return range(0, max(length - side, 0) + step, step)


def _window(sides: Shape) -> Array:
    ramps = (np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 4 + 1e-6 for side in sides)
    return np.asarray(reduce(np.multiply.outer, ramps)[..., None], np.float32)


def in_tiles(
    sample: Array, sides: Shape, factors: tuple[float, ...], run: Callable[[Iterable[Array]], Iterable[Array]]
) -> Iterator[Array]:
    """The output, in bands along the first axis, so that a huge one is never held whole."""
    own, tile = sample.shape[:-1], output_sides(sides, factors)
    starts = [_starts(length, side) for length, side in zip(own, sides, strict=True)]
    covered = tuple(each[-1] + side for each, side in zip(starts, sides, strict=True))
    padded = np.pad(
        sample, [*((0, new - old) for new, old in zip(covered, own, strict=True)), (0, 0)], "symmetric"
    )

    def box(corner: Iterable[int], lengths: Shape) -> tuple[slice, ...]:
        return tuple(slice(start, start + length) for start, length in zip(corner, lengths, strict=True))

    def scaled(corner: Shape) -> Shape:
        return tuple(start * new // old for start, new, old in zip(corner, tile, sides, strict=True))

    outputs = (
        row for batch in run(padded[box(corner, sides)][None] for corner in product(*starts)) for row in batch
    )
    window, wanted = _window(tile), output_sides(own, factors)
    band: Array | None = None
    for top in starts[0]:
        for corner in product([0], *starts[1:]):
            weighted = np.concatenate([next(outputs) * window, window], axis=-1)
            if band is None:
                band = np.zeros((tile[0], *scaled(covered)[1:], weighted.shape[-1]), np.float32)
            band[box(scaled(corner), tile)] += weighted
        assert band is not None
        first, after = (start * tile[0] // sides[0] for start in (top, top + starts[0].step))
        rows = (wanted[0] if top == starts[0][-1] else after) - first
        done = band[box([0] * len(own), (rows, *wanted[1:]))]
        yield done[..., :-1] / done[..., -1:]
        band = np.concatenate([band[rows:], np.zeros_like(band[:rows])])
