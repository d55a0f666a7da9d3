"""Does not compute the last rows and columns of a map when a later `valid` window never reaches them.

The saving travels back through unpadded windows and pointwise steps that have no other reader. It stops at
padding, at normalization (whose statistics read every pixel) and at anything else.
"""

from cnnspec.compiler.rewrites.draft import CONVOLUTIONS, POOLS, Draft, activation_of, per_axis
from cnnspec.ir.program import Step
from cnnspec.shapes import Shape, format_shape

_POINTWISE = frozenset(
    {"layers.Activation", "layers.LeakyReLU", "layers.ReLU", "layers.Rescaling", "layers.Dropout"}
    | {f"layers.SpatialDropout{rank}D" for rank in (1, 2, 3)}
)


def _extent_read(step: Step, wanted: Shape) -> Shape | None:
    """How much of its input the step reads to give the first `wanted` positions; None if it cannot say."""
    if activation_of(step) in ("softmax", "log_softmax") or "noise_shape" in step.call.options:
        return None
    if step.call.target in _POINTWISE:
        return wanted
    if step.call.options.get("padding", "valid") != "valid":
        return None
    if step.call.target in POOLS:
        window = per_axis(step, "pool_size", 2)
        strides = per_axis(step, "strides", window)
    elif step.call.target in CONVOLUTIONS:
        taps = zip(per_axis(step, "kernel_size"), per_axis(step, "dilation_rate"), strict=True)
        window = tuple((size - 1) * dilation + 1 for size, dilation in taps)
        strides = per_axis(step, "strides")
    else:
        return None
    return tuple((n - 1) * stride + size for n, stride, size in zip(wanted, strides, window, strict=True))


def skip_unread_pixels(draft: Draft) -> None:
    visited: set[str] = set()
    for last in reversed(draft.steps()):
        if last.name in visited:
            continue
        # Each link: a step, the part of its output that is wanted, and the part of its input that gives it.
        chain: list[tuple[Step, Shape, Shape]] = []
        step: Step | None = last
        wanted = last.output_shape[:-1]
        while step and (read := _extent_read(step, wanted)):
            visited.add(step.name)
            chain.append((step, wanted, read))
            step, wanted = draft.private_source(step), read
        # Cropping is a copy, so it starts at the first convolution that it spares some work.
        while chain and (
            chain[-1][0].call.target not in CONVOLUTIONS or chain[-1][1] == chain[-1][0].output_shape[:-1]
        ):
            chain.pop()
        if chain:
            _crop(draft, chain)


def _crop(draft: Draft, chain: list[tuple[Step, Shape, Shape]]) -> None:
    first, _, read = chain[-1]
    *extent, channels = draft.input_shape_of(first)
    draft.crop_before(first.name, (*read, channels))
    for step, wanted, _ in chain:
        draft.change(step.name, output_shape=(*wanted, step.output_shape[-1]))
    sizes = [format_shape(shape) for shape in (read, extent)]
    draft.notes.append(f"{first.name}: reads {sizes[0]} of {sizes[1]}; the rest never reaches the output")
