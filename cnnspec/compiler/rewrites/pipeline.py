"""The rewrites in order, for a given way of running the step."""

from dataclasses import dataclass

from cnnspec.compiler.rewrites.activations import fuse_activations
from cnnspec.compiler.rewrites.batch_norm import fuse_batch_norm
from cnnspec.compiler.rewrites.draft import Draft
from cnnspec.compiler.rewrites.kernel_gradients import use_quick_gradients
from cnnspec.compiler.rewrites.logits import strip_final_activation
from cnnspec.compiler.rewrites.pool_first import pool_first
from cnnspec.compiler.rewrites.tiled_pool import fuse_tiled_pools
from cnnspec.compiler.rewrites.unread_pixels import skip_unread_pixels
from cnnspec.compiler.rewrites.winograd import use_winograd
from cnnspec.ir.program import Program

_INPUT_SCALINGS = ("layers.Rescaling", "layers.Normalization")


@dataclass(frozen=True)
class Rewritten:
    program: Program
    ends_in_logits: bool
    notes: tuple[str, ...]


def rewrite(
    program: Program, head: str, *, optimize: bool, shard_size: int | None, mixed: bool, on_gpu: bool = False
) -> Rewritten:
    """`shard_size` is the samples a core takes at a time, or None where our CPU kernels are not used."""
    draft = Draft(program)
    ends_in_logits = head == "logits" or strip_final_activation(draft)
    if optimize:
        skip_unread_pixels(draft)
        pool_first(draft)
        if shard_size is not None:
            use_winograd(draft, shard_size)
            use_quick_gradients(draft)
            fuse_batch_norm(draft)
            fuse_activations(draft)
        if shard_size is not None or on_gpu:
            fuse_tiled_pools(draft)
    if mixed:
        # The raw input and the class scores need more than bfloat16's eight bits.
        for step in draft.steps()[: -2 if draft.steps()[-1].call.target in _INPUT_SCALINGS else -1]:
            if step.call.target.startswith("layers.") and step.call.target not in _INPUT_SCALINGS:
                draft.change_options(step.name, dtype="mixed_bfloat16")
    return Rewritten(draft.program(), ends_in_logits, tuple(draft.notes))
