"""Random changes to training samples, on the device. The host draws their parameters, so backends agree."""

from collections.abc import Mapping
from functools import reduce
from math import prod

import numpy as np

from cnnspec.compiler.settings.values import MOVES, Augment
from cnnspec.runtime.ops import Tensor, ops

_NOISE_STARTS = 1 << 18


def _reflect(positions: Tensor, length: int) -> Tensor:
    folded = ops.mod(positions, 2 * length)
    return ops.minimum(folded, 2 * length - 1 - folded)


def _pick(x: Tensor, positions: list[Tensor]) -> Tensor:
    """The pixels at whole-number positions, mirrored at the borders."""
    index = _along(ops.arange(x.shape[0], dtype="int32"), 0, len(positions) + 1)
    for position, length in zip(positions, x.shape[1:-1], strict=True):
        index = index * length + _reflect(ops.cast(position, "int32"), length)
    return ops.take(ops.reshape(x, (-1, x.shape[-1])), index, axis=0)


def _along(values: Tensor, axis: int, rank: int) -> Tensor:
    return ops.reshape(values, [-1 if index == axis else 1 for index in range(rank)])


def _move(x: Tensor, augment_params: Mapping[str, Tensor], nearest: bool = False) -> Tensor:
    extent = x.shape[1:-1]
    rank = len(extent) + 1
    # Positions are measured from the centre, about which flips, turns and zooms are made.
    positions = []
    for axis, length in enumerate(extent):
        position = _along(ops.arange(length, dtype="float32"), axis + 1, rank) - (length - 1) / 2
        if "flip" in augment_params:
            position = position * _along(augment_params["flip"][:, axis], 0, rank)
        if "zoom" in augment_params:
            position = position * _along(augment_params["zoom"], 0, rank)
        positions.append(position)
    if "rotate" in augment_params:
        cos, sin = (_along(f(augment_params["rotate"]), 0, rank) for f in (ops.cos, ops.sin))
        positions = [cos * positions[0] - sin * positions[1], sin * positions[0] + cos * positions[1]]
    for axis, length in enumerate(extent):
        shift = _along(augment_params["shift"][:, axis], 0, rank) if "shift" in augment_params else 0
        positions[axis] = positions[axis] + shift + (length - 1) / 2
    if "rotate" not in augment_params and "zoom" not in augment_params:
        return _pick(x, positions)
    if nearest:
        return _pick(x, [ops.floor(position + 0.5) for position in positions])
    (top, left), (row, column) = [ops.floor(position) for position in positions], positions
    down, right = (row - top)[..., None], (column - left)[..., None]
    upper, lower = (
        _pick(x, [y, left]) * (1 - right) + _pick(x, [y, left + 1]) * right for y in (top, top + 1)
    )
    return upper * (1 - down) + lower * down


def moved_targets(targets: Tensor, moves: Mapping[str, Tensor], are_masks: bool) -> Tensor:
    """Each map goes where its sample does. Between two class numbers there is nothing to interpolate."""
    targets = ops.cast(targets, "float32")
    return _move(targets[..., None], moves, nearest=True)[..., 0] if are_masks else _move(targets, moves)


def augmented(
    x: Tensor,
    augment_params: Mapping[str, Tensor],
    augment: Augment,
    full_scale: float | Tensor,
    white: float | None = None,
) -> Tensor:
    """`full_scale` is what brightness and noise are shares of; it may have a value for each channel."""
    x = ops.cast(x, "float32")
    rank, size = len(x.shape), prod(x.shape[1:])
    if augment_params.keys() & MOVES:
        x = _move(x, augment_params)
    mean = _along(ops.mean(ops.reshape(x, (-1, size)), axis=1), 0, rank)
    if "contrast" in augment_params:
        x = mean + (x - mean) * _along(augment_params["contrast"], 0, rank)
    if "brightness" in augment_params:
        x = x + _along(augment_params["brightness"], 0, rank) * full_scale
    if "noise" in augment_params:
        # Each sample reads a fixed stream of noise from a place of its own.
        stream = np.random.default_rng(0).standard_normal(_NOISE_STARTS + size, np.float32)
        places = ops.cast(augment_params["noise"] * (_NOISE_STARTS - 1), "int32")[:, None] + ops.arange(
            size, dtype="int32"
        )
        x = x + ops.reshape(ops.take(stream, places), x.shape) * (augment.noise * full_scale)
        x = ops.clip(x, 0, white) if white else x
    if "cutout" in augment_params:
        offsets = [
            _along(ops.arange(length, dtype="float32"), axis + 1, rank)
            - _along(augment_params["cutout"][:, axis], 0, rank)
            for axis, length in enumerate(x.shape[1:-1])
        ]
        inside = [ops.logical_and(offset >= 0, offset < augment.cutout) for offset in offsets]
        x = ops.where(reduce(ops.logical_and, inside), mean, x)
    return x
