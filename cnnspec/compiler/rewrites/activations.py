"""One fused pass each way for the activations that Keras composes of many operations."""

from cnnspec.compiler.rewrites.draft import Draft, activation_of, is_observed
from cnnspec.layers.call import Call

_COMPOSED = ("gelu", "silu", "hard_silu", "mish")


def fuse_activations(draft: Draft) -> None:
    chosen = [
        step
        for step in draft.steps()
        if step.call.target == "layers.Activation" and activation_of(step) in _COMPOSED
        if len(step.output_shape) > 1 and not is_observed(step)
    ]
    for step in chosen:
        draft.change(step.name, call=Call("kernels.Activation", {"name": activation_of(step)}))
    if chosen:
        draft.notes.append(f"activations ({len(chosen)}): one fused pass each way")
