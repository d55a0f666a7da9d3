"""One kernel for batch norm and the ReLU after it, with statistics over all shards of the batch."""

from cnnspec.compiler.rewrites.draft import Draft, activation_of
from cnnspec.layers.call import Call

BATCH_NORM = "layers.BatchNormalization"


def fuse_batch_norm(draft: Draft) -> None:
    norms = [step.name for step in draft.steps() if step.call.target == BATCH_NORM and not step.frozen]
    for name in norms:
        draft.change(name, call=Call("kernels.BatchNorm"))
    for step in draft.steps():
        source = draft.private_source(step)
        is_relu = step.call.target == "layers.Activation" and activation_of(step) == "relu"
        if is_relu and source and source.call.target == "kernels.BatchNorm":
            draft.remove(step.name)
            draft.change_options(source.name, relu=True)
    if norms:
        draft.notes.append(f"batch norm ({len(norms)}): fused passes, with statistics over the whole batch")
