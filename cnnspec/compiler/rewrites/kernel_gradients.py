"""Picks the convolutions whose kernel's gradient has a quicker form than oneDNN's own."""

from math import prod

from cnnspec.compiler.rewrites.draft import Draft, is_observed, per_axis
from cnnspec.compiler.rewrites.winograd import is_plain_convolution
from cnnspec.ir.program import Step
from cnnspec.layers.call import Call

# Narrower products are too slow, and on a smaller map the padding is too large a share of them.
_FEWEST_CHANNELS, _LEAST_FILL = 16, 0.75
# oneDNN has a quick form of its own for 3x3.
_SMALLEST_DEPTHWISE = 5


def correlation_applies_to(step: Step) -> bool:
    return (
        step.call.target == "layers.DepthwiseConv2D"
        and step.call.options.get("depth_multiplier", 1) == 1
        and {*per_axis(step, "strides"), *per_axis(step, "dilation_rate")} == {1}
        and not is_observed(step)
    )


def rewrite_gradient(draft: Draft, step: Step) -> None:
    kernel = "kernels.DepthwiseConv" if correlation_applies_to(step) else "kernels.ShiftedConv"
    draft.split_off_tail(step.name, after=step.name)
    draft.change(step.name, call=Call(kernel, {"same": step.call.options.get("padding") == "same"}))


def _gains(draft: Draft, step: Step) -> bool:
    taps, (*sides, filters) = per_axis(step, "kernel_size"), step.output_shape
    if correlation_applies_to(step):
        return min(taps) >= _SMALLEST_DEPTHWISE
    if not is_plain_convolution(step):
        return False
    fill = prod(side / (side + own - 1) for side, own in zip(sides, taps, strict=True))
    return fill == 1 or (
        fill >= _LEAST_FILL and min(draft.input_shape_of(step)[-1], filters) >= _FEWEST_CHANNELS
    )


def use_quick_gradients(draft: Draft) -> None:
    chosen = [step for step in draft.steps() if not step.frozen and _gains(draft, step)]
    for step in chosen:
        rewrite_gradient(draft, draft[step.name])
    if chosen:
        draft.notes.append(f"convolutions ({len(chosen)}): the kernel's gradient from shifted products")
