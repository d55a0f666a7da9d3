"""A fused kernel for small max pools whose windows tile the map: no overlap, no gap and no padding."""

from math import prod

from cnnspec.compiler.rewrites.draft import MAX_POOLS, Draft, per_axis
from cnnspec.layers.call import Call

_LARGEST_WINDOW = 9


def fuse_tiled_pools(draft: Draft) -> None:
    fused = 0
    for step in draft.steps():
        if step.call.target not in MAX_POOLS:
            continue
        window, (*extent, channels) = per_axis(step, "pool_size", 2), draft.input_shape_of(step)
        covered = [n * size for n, size in zip(step.output_shape[:-1], window, strict=True)]
        is_padded = any(need > have for need, have in zip(covered, extent, strict=True))
        if (
            is_padded
            or per_axis(step, "strides", window) != window
            or not 1 < prod(window) <= _LARGEST_WINDOW
        ):
            continue
        if covered != extent:
            draft.crop_before(step.name, (*covered, channels))
        draft.change(step.name, call=Call("kernels.TiledMaxPool", {"window": window}))
        fused += 1
    if fused:
        draft.notes.append(f"max pools ({fused}): one fused pass each way")
