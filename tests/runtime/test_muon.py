"""Newton-Schulz must never meet TF32, in which a GPU multiplies float32 matrices by default."""

import os
import subprocess
import sys

import numpy as np

from cnnspec.runtime import muon


def test_on_jax_every_product_asks_for_full_precision():
    script = """import jax, numpy as np
from cnnspec.runtime.muon import _direction
print(jax.jit(lambda x: _direction(x, 5)).lower(np.ones((40, 12), "float32")).as_text())"""
    program = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"KERAS_BACKEND": "jax"}, text=True
    )
    products = [line for line in program.splitlines() if "dot_general" in line]
    assert products and all("[HIGHEST, HIGHEST]" in line for line in products)


def test_on_tensorflows_gpu_the_iteration_is_spared_tf32(monkeypatch):
    import tensorflow as tf  # After cnnspec has loaded it with its settings.

    def rounded(x):
        """To TF32's 10 bits of mantissa."""
        x = np.asarray(x)
        return ((x.view("int32") + 0x1000) & ~0x1FFF).view("float32") if x.dtype == "float32" else x

    generator = np.random.default_rng(0)
    low_rank = tf.constant(generator.normal(size=(200, 3)) @ generator.normal(size=(3, 64)), "float32")
    monkeypatch.setattr(muon.ops, "matmul", lambda a, b: tf.matmul(rounded(a), rounded(b)))
    assert not np.abs(muon._direction(low_rank, 7)).max() < 2
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [kind])
    direction = muon._direction(low_rank, 7)
    assert direction.dtype == "float32" and 0.6 < np.linalg.norm(direction, 2) < 1.3
