"""Picks the convolutions that are cheaper by Winograd's minimal filtering, and their tile sizes.

A tile of m outputs under a kernel of r taps takes m + r - 1 products an axis instead of m * r. It applies to
an ungrouped convolution with no stride or dilation. The choice comes from a cost model and not from timing,
so that a run can be repeated bit for bit.
"""

from itertools import product
from math import ceil, prod

from cnnspec.compiler.rewrites.draft import Draft, is_observed, per_axis
from cnnspec.ir.program import Step
from cnnspec.layers.call import Call
from cnnspec.shapes import Shape, format_shape

# Rounding error grows with the number of interpolation points.
MAX_POINTS = 8
_TILE_SIZES = (2, 3, 4)

# Costs of a forward and backward pass, in operations of a large matrix product. Fitted on AVX2; the margin
# leaves room for processors whose products are faster against their memory.
_TRANSFORM_COST = 1.6
_VALUE_COST = 90
_WEIGHT_COST = 110
_DIRECT_WEIGHT_COST = 600
_CALL_COST = 12e6
_MARGIN = 0.9


def _transform_operations(before: Shape, after: Shape) -> int:
    """Of one channel, resized an axis at a time by a matrix."""
    return sum(2 * prod(after[: axis + 1]) * prod(before[axis:]) for axis in range(len(before)))


def _cost(source: Shape, result: Shape, kernel: Shape, tile: Shape, samples: int) -> float:
    channels, filters = source[-1], result[-1]
    points = [size + taps - 1 for size, taps in zip(tile, kernel, strict=True)]
    spread = tuple(ceil(n / size) * count for n, size, count in zip(result[:-1], tile, points, strict=True))
    transforms = channels * _transform_operations(source[:-1], spread)
    transforms += filters * 2 * prod(spread) * prod(tile)
    sample = prod(spread) * (6 * channels * filters + _VALUE_COST * (channels + filters / 2))
    sample_cost = sample + 2 * _TRANSFORM_COST * transforms
    return samples * sample_cost + _WEIGHT_COST * prod(points) * channels * filters + _CALL_COST


def is_plain_convolution(step: Step) -> bool:
    return (
        step.call.target in ("layers.Conv1D", "layers.Conv2D", "layers.Conv3D")
        and step.call.options.get("groups", 1) == 1
        and step.call.options.get("padding", "valid") in ("valid", "same")
        and {*per_axis(step, "strides"), *per_axis(step, "dilation_rate")} == {1}
        and not is_observed(step)
    )


def applies_to(step: Step) -> bool:
    return is_plain_convolution(step) and 1 < max(per_axis(step, "kernel_size")) < MAX_POINTS


def rewrite_as_winograd(draft: Draft, step: Step, tile: Shape) -> None:
    draft.split_off_tail(step.name, after=step.name)
    options = {"tile": tile, "same": step.call.options.get("padding") == "same"}
    draft.change(step.name, call=Call("kernels.Winograd", options))
    draft.notes.append(f"{step.name}: Winograd convolution in {format_shape(tile)} tiles")


def use_winograd(draft: Draft, samples: int) -> None:
    """`samples` is the number that one core convolves at a time."""
    for step in filter(applies_to, draft.steps()):
        source, kernel = draft.input_shape_of(step), per_axis(step, "kernel_size")
        sizes = [
            [m for m in _TILE_SIZES if m + taps - 1 <= MAX_POINTS] if taps > 1 else [1] for taps in kernel
        ]
        cost, tile = min((_cost(source, step.output_shape, kernel, t, samples), t) for t in product(*sizes))
        weights = prod(kernel) * source[-1] * step.output_shape[-1]
        # The input's gradient is a convolution over the input's positions.
        positions = 2 * prod(step.output_shape[:-1]) + prod(source[:-1])
        direct = weights * (2 * samples * positions + _DIRECT_WEIGHT_COST)
        if cost < _MARGIN * direct:
            rewrite_as_winograd(draft, step, tile)
