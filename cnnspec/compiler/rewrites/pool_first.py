"""Bias and activation after a max pool instead of before it, on a fraction of the values.

max(f(a), f(b)) = f(max(a, b)) when f never falls, and is the same function over the whole window.
So it holds for a bias and for the activations below, when the pool is their only reader.
"""

from math import prod

from cnnspec.compiler.rewrites.draft import CONVOLUTIONS, MAX_POOLS, Draft, activation_of
from cnnspec.ir.program import Step

# Not gelu, silu or mish, which dip below zero and rise again; nor prelu, whose slope is learnt.
_NEVER_FALLING = frozenset(
    {
        "linear",
        "relu",
        "relu6",
        "leaky_relu",
        "elu",
        "selu",
        "celu",
        "tanh",
        "sigmoid",
        "softplus",
        "softsign",
    }
)


def _never_falls(step: Step) -> bool:
    if step.call.target == "layers.LeakyReLU":
        return bool(step.call.options.get("negative_slope", 0) >= 0)
    return step.call.target == "layers.Activation" and activation_of(step) in _NEVER_FALLING


def pool_first(draft: Draft) -> None:
    for name in [step.name for step in draft.steps() if step.call.target in MAX_POOLS]:
        if prod(draft[name].output_shape) == prod(draft.input_shape_of(draft[name])):
            continue
        while (source := draft.private_source(draft[name])) and _never_falls(source):
            draft.remove(source.name)
            draft.insert_after(name, source.name, source.call)
            draft.notes.append(f"{source.name}: runs after {name}, on fewer values")
        if source and source.call.target in CONVOLUTIONS and activation_of(source) in _NEVER_FALLING:
            parts = ["bias"] if source.call.options.get("use_bias", True) else []
            parts += [activation_of(source)] if activation_of(source) != "linear" else []
            if parts:
                draft.split_off_tail(source.name, after=name)
                draft.notes.append(f"{source.name}: {' and '.join(parts)} after {name}, on fewer values")
