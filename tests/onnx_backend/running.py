import numpy as np
import onnx

import cnnspec
from cnnspec.compiler.lower import lower
from cnnspec.onnx_backend.emit import emit
from cnnspec.onnx_backend.session import Session
from cnnspec.runtime.build import weights_of


def outputs(model, samples):
    onnx.checker.check_model(model, full_check=True)
    return np.concatenate(list(Session(model.SerializeToString()).outputs([samples])))


def in_onnx(program, weights, samples):
    return outputs(emit(program, weights), samples)


def disturbed(text):
    """A Keras model in which no weight is at its first value, with its Program and weights."""
    network, generator = cnnspec.parse(text), np.random.default_rng(0)
    model, program = cnnspec.compile(network), lower(network)
    for weight in model.weights:
        noise = generator.uniform(-0.3, 0.3, weight.shape) / max(1, np.prod(weight.shape[:-1])) ** 0.5
        weight.assign(np.asarray(weight.numpy() + noise).astype(weight.dtype))
    for layer in model.layers:
        if hasattr(layer, "finalize_state"):
            layer.finalize_state()
    return model, program, weights_of(model, program)


def assert_onnx_equals_keras(text, tolerance=1e-5):
    model, program, weights = disturbed(text)
    samples = np.random.default_rng(1).normal(0, 2, (3, *program.input_shape)).astype("float32")
    expected = np.asarray(model(samples))
    close = tolerance * max(1, np.abs(expected).max())
    np.testing.assert_allclose(in_onnx(program, weights, samples), expected, rtol=0, atol=close)
