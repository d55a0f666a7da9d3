"""Temperature scaling: one factor on the class scores, folded into the last weights.

It changes no label. The factor makes the mean confidence on the validation data equal to the accuracy there.
"""

from collections import Counter

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.ir.program import INPUT, Program, Step

_ENDINGS = ("softmax", "sigmoid", "log_softmax")
# A factor on the input of one of these is the same factor on its output.
_PROPORTIONAL_ACTIVATIONS = (None, "linear", "relu", "leaky_relu")
_PROPORTIONAL = ("Flatten", "Reshape", "Permute", "Dropout", "Pooling", "Cropping", "Add", "Concatenate")
_SCALED_WEIGHTS = ("kernel", "pointwise_kernel", "bias", "gamma", "beta")
_LARGEST_FACTOR = 32


def score_weights(program: Program) -> list[str]:
    """The paths that the last weights may have, if they scale the class scores in proportion; else none."""
    steps = {step.name: step for step in program.steps}
    readers = Counter(name for step in program.steps for name in step.inputs)
    found, waiting = list[str](), [program.steps[-1].name]
    while waiting:
        if (name := waiting.pop()) == INPUT or readers[name] > 1:
            return []
        step = steps[name]
        activation = step.call.options.get("activation")
        if activation not in _PROPORTIONAL_ACTIVATIONS and (readers[name] or activation not in _ENDINGS):
            return []
        if _has_output_weights(step):
            if step.frozen:
                return []
            found += (f"{step.path}/{weight}" for weight in _SCALED_WEIGHTS)
        elif _is_proportional(step):
            waiting += step.inputs
        else:
            return []
    return found


def _has_output_weights(step: Step) -> bool:
    kind = step.call.target.removeprefix("layers.")
    is_norm = kind in ("BatchNormalization", "LayerNormalization", "GroupNormalization")
    return kind == "Dense" or "Conv" in kind or (is_norm and step.call.options.get("scale", True))


def _is_proportional(step: Step) -> bool:
    kind, options = step.call.target.removeprefix("layers."), step.call.options
    if kind in ("ReLU", "Rescaling"):
        return not any(options.get(name) for name in ("max_value", "threshold", "offset"))
    return kind in ("Activation", "LeakyReLU", "PReLU") or any(word in kind for word in _PROPORTIONAL)


def score_factor(probabilities: Array, labels: Array) -> float:
    gaps = np.log(np.maximum(probabilities, np.finfo(np.float32).tiny))
    gaps -= gaps.max(1, keepdims=True)
    # Half a mistake more than was seen, so that a few right answers do not claim certainty.
    accuracy = ((probabilities.argmax(1) == labels).sum() + 0.5) / (len(labels) + 1)
    low, high = 1 / _LARGEST_FACTOR, float(_LARGEST_FACTOR)
    while high > 1.002 * low:
        factor = (low * high) ** 0.5
        confidence = (1 / np.exp(gaps * factor).sum(1)).mean()
        low, high = (factor, high) if confidence < accuracy else (low, factor)
    return low
