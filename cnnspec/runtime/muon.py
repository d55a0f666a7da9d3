"""Muon (Jordan et al., 2024) for kernels of any rank; Keras's own leaves convolutions to AdamW."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from typing import Any

from cnnspec.runtime.framework import keras
from cnnspec.runtime.ops import Tensor, ops
from cnnspec.runtime.private import variable_index

# An odd quintic that drives every singular value towards 1 as steeply as it can.
_QUINTIC = (3.4445, -4.7750, 2.0315)
# The work for each weight grows with the shorter side, so wider matrices are taken in strips.
MAX_STRIP = 128


@contextmanager
def _full_precision() -> Iterator[str]:
    """Gives the type to work in. The Gram matrix squares the condition number, so a GPU's TF32 diverges."""
    if keras.backend.backend() == "jax":
        import jax

        with jax.default_matmul_precision("highest"):
            yield "float32"
    else:
        import tensorflow as tf

        # TensorFlow can turn TF32 off only for the whole process.
        yield "float64" if tf.config.get_visible_devices("GPU") else "float32"


def orthogonalize(matrix: Tensor, steps: int) -> Tensor:
    """Newton-Schulz on the small Gram matrix of a tall matrix, which is then multiplied only once."""
    gram = ops.matmul(ops.transpose(matrix), matrix)
    identity = ops.eye(gram.shape[0], dtype=gram.dtype)
    squared_norm = ops.sum(gram * identity) + 1e-20
    gram, factor = gram / squared_norm, None
    for step in range(steps):
        polynomial = _QUINTIC[0] * identity + _QUINTIC[1] * gram + _QUINTIC[2] * ops.matmul(gram, gram)
        factor = polynomial if factor is None else ops.matmul(factor, polynomial)
        if step < steps - 1:
            gram = ops.matmul(ops.matmul(polynomial, gram), polynomial)
    return ops.matmul(matrix, factor * ops.rsqrt(squared_norm))


def _direction(gradient: Tensor, steps: int) -> Tensor:
    matrix = ops.reshape(gradient, (-1, gradient.shape[-1]))
    inputs, outputs = matrix.shape
    tall = matrix if inputs >= outputs else ops.transpose(matrix)
    width = ceil(tall.shape[1] / ceil(tall.shape[1] / MAX_STRIP))
    with _full_precision() as dtype:
        tall = ops.cast(tall, dtype)
        strips = [orthogonalize(tall[:, i : i + width], steps) for i in range(0, tall.shape[1], width)]
    tall = ops.cast(ops.concatenate(strips, axis=1), gradient.dtype)
    # Every output unit moves about as far, whatever the kernel's shape.
    matrix = tall if inputs >= outputs else ops.transpose(tall) * (outputs / inputs) ** 0.5
    return ops.reshape(matrix, gradient.shape)


class Muon(keras.Optimizer):  # type: ignore[misc]
    def __init__(self, learning_rate: float, momentum: float, steps: int, **options: Any) -> None:
        super().__init__(learning_rate, **options)
        self.momentum, self.steps = momentum, steps

    def build(self, variables: list[Any]) -> None:
        super().build(variables)
        self._velocities = self.add_optimizer_variables(variables, "velocity")

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        velocity = self._velocities[variable_index(self, variable)]
        self.assign(velocity, velocity * self.momentum + gradient)
        nesterov = gradient + velocity * self.momentum
        self.assign_sub(variable, _direction(nesterov, self.steps) * learning_rate)
