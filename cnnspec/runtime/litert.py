"""Runs a LiteRT file, of floats or of integers, with no TensorFlow."""

from collections.abc import Callable

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.runtime.startup import silenced_stderr


def litert_runner(content: bytes, plain: bool = False) -> Callable[[Array], Array]:
    """A function from a batch of samples to its outputs, both in their real values.

    With `plain` it is slower, and writes nothing to standard error even where a host has threads.
    """
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if plain else OpResolverType.AUTO
    with silenced_stderr():  # Its delegate announces itself.
        interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
        interpreter.allocate_tensors()
    (takes,), (gives,) = interpreter.get_input_details(), interpreter.get_output_details()

    def run(sample: Array) -> Array:
        step, zero = takes["quantization"]
        values = np.clip(np.rint(sample / step) + zero, -128, 127) if step else sample
        interpreter.set_tensor(takes["index"], values.astype(takes["dtype"]).reshape(takes["shape"]))
        interpreter.invoke()
        step, zero = gives["quantization"]
        return np.asarray((interpreter.get_tensor(gives["index"])[0].astype(np.float32) - zero) * (step or 1))

    return lambda batch: np.stack(list(map(run, batch)))
