"""Trains on logits: cross-entropy after a separate softmax has no gradient when it is confidently wrong."""

from cnnspec.compiler.rewrites.draft import Draft, activation_of, is_observed


def strip_final_activation(draft: Draft) -> bool:
    """Remove the softmax or sigmoid that ends the network. False if a penalty has to read it."""
    step = draft.steps()[-1]
    if is_observed(step):
        return False
    if step.call.target == "layers.Softmax":
        draft.remove(step.name)
    elif activation_of(step) not in ("softmax", "sigmoid"):
        return False
    elif step.call.target == "layers.Activation":
        draft.remove(step.name)
    else:
        draft.change_options(step.name, activation=None)
    return True
