"""The error that each layer's rounding causes."""

import numpy as np
import pytest

from cnnspec.exporting.sensitivity import rounding_errors
from cnnspec.onnx_backend.emit import emit
from cnnspec.onnx_backend.quantize import Quantizer
from tests.onnx_backend.running import disturbed, outputs


@pytest.mark.parametrize(
    "text",
    [
        "input 6; dense 3",
        "input 20x2; conv 4 3 relu; pool max 2; dense 5 relu; dense 3 softmax",
        "input 8x8x3; conv 4 3 same as first; residual { conv 4 3 same bn relu; conv 4 1 }; "
        "concat { branch { conv 2 1 gelu }; branch { from input; conv 2 1 }; branch { from first } }; "
        "upsample 2 bilinear; conv 3 1 softmax",
    ],
)
def test_it_is_the_error_of_the_whole_model_with_that_layer_in_int8(text):
    _, program, weights = disturbed(text)
    samples = np.random.default_rng(0).normal(size=(4, *program.input_shape)).astype("float32")
    model = emit(program, weights)
    quantizer, exact = Quantizer(model, [samples]), outputs(model, samples)
    expected = {
        name: np.square(outputs(quantizer.model([name]), samples) - exact).sum() for name in quantizer.sizes
    }
    assert min(expected.values()) > 0
    assert dict(rounding_errors(model, quantizer, samples)) == pytest.approx(expected, rel=0.05)
