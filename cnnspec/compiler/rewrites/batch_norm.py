"""One kernel for batch norm and the activation after it, with statistics over all shards of the batch."""

from cnnspec.compiler.rewrites.draft import Draft, activation_of, is_observed
from cnnspec.layers.call import Call

BATCH_NORM = "layers.BatchNormalization"
# The backward pass computes them twice, which pays only for the cheap ones.
_PIECEWISE = ("relu", "relu6", "hard_silu")


def fuse_batch_norm(draft: Draft) -> None:
    norms = [step.name for step in draft.steps() if step.call.target == BATCH_NORM and not step.frozen]
    for name in norms:
        draft.change(name, call=Call("kernels.BatchNorm"))
    for step in draft.steps():
        source = draft.private_source(step)
        is_cheap = step.call.target == "layers.Activation" and activation_of(step) in _PIECEWISE
        if is_cheap and source and source.call == Call("kernels.BatchNorm") and not is_observed(step):
            draft.remove(step.name)
            draft.change_options(source.name, activation=activation_of(step))
    if norms:
        draft.notes.append(f"batch norm ({len(norms)}): fused passes, with statistics over the whole batch")
