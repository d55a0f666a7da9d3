"""Picks the convolutions that are quicker as one product with patches: strided ones, and those on few channels."""

from math import prod

from cnnspec.compiler.rewrites.draft import Draft, per_axis
from cnnspec.compiler.rewrites.winograd import is_whole_convolution
from cnnspec.ir.program import Step
from cnnspec.layers.call import Call

_FEW_CHANNELS = 4
# A narrower product leaves the vector registers half empty.
_WIDE_ENOUGH = 24
# The patches are kept for the backward pass; larger ones come from memory and not from the cache.
_MOST_VALUES = 4 << 20


def rewrite_as_patches(draft: Draft, step: Step, run: int) -> None:
    draft.split_off_tail(step.name, after=step.name)
    draft.change(step.name, call=Call("kernels.PatchConv", {"run": run}))
    draft.notes.append(f"{step.name}: one product with the input's patches")


def use_patches(draft: Draft, samples: int) -> None:
    """`samples` is the number that one core convolves at a time."""
    for step in filter(is_whole_convolution, draft.steps()):
        (*sides, filters), channels = step.output_shape, draft.input_shape_of(step)[-1]
        patch, is_strided = prod(per_axis(step, "kernel_size")) * channels, max(per_axis(step, "strides")) > 1
        if step.frozen or (patch == channels and not is_strided):
            continue
        if channels > _FEW_CHANNELS and is_strided:
            rewrite_as_patches(draft, step, 1)
        elif channels <= _FEW_CHANNELS and samples * prod(sides) * patch <= _MOST_VALUES * max(
            1, _WIDE_ENOUGH // filters
        ):
            runs = range(1, max(1, 32 // filters) + 1)
            rewrite_as_patches(draft, step, max(run for run in runs if sides[-1] % run == 0))
