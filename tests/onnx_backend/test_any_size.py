"""The fitting inside a graph against the fitting in Python."""

from itertools import product

import numpy as np
import onnx
import pytest
from PIL import Image

from cnnspec.data.images.pixels import as_shown
from cnnspec.data.resize import fit_image, fit_rows
from cnnspec.ir.program import Program
from cnnspec.onnx_backend.any_size import add_fitting, without_fitting
from cnnspec.onnx_backend.emit import emit
from cnnspec.onnx_backend.session import open_session

SIZES = [(1, 1), (12, 16), (5, 3), (24, 32), (97, 31), (30, 211), (700, 3), (12, 40)]
FITS = ["stretch", "pad", "crop"]


def noise(size, channels):
    return np.random.default_rng(0).integers(0, 256, (*size, channels), np.uint8)


@pytest.mark.parametrize(("fit", "wanted"), list(product(FITS, (1, 3, 4))))
def test_the_graph_fits_as_training_does(fit, wanted):
    shape = (12, 16, wanted)
    model = emit(Program(shape, ()), {})
    plain = model.SerializeToString()
    add_fitting(model, shape, fit, 1.0)
    onnx.checker.check_model(model, full_check=True)
    assert onnx.load_from_string(without_fitting(model.SerializeToString())) == onnx.load_from_string(plain)
    session, differences = open_session(model.SerializeToString(), 1), []
    for size, channels in product(SIZES, (1, 2, 3, 4)):
        pixels = noise(size, channels)
        shown = as_shown(Image.fromarray(pixels)) if channels == 2 else pixels
        differences.append(session.run(None, {"image": pixels})[0] - fit_rows(shown[None], shape, fit))
    # Pillow's weights are in fixed point, so a sum near a half can round the other way.
    assert np.abs(differences).max() <= 1 and np.count_nonzero(differences) < 0.01 * np.size(differences)


@pytest.mark.parametrize("fit", FITS)
def test_a_pillow_image_is_fitted_exactly_as_its_array_is(fit):
    for size, channels, wanted in product(SIZES, (1, 3), (1, 3, 4)):
        pixels, shape = noise(size, channels), (12, 16, wanted)
        image = Image.fromarray(pixels[..., 0] if channels == 1 else pixels)
        np.testing.assert_array_equal(fit_image(image, shape, fit), fit_rows(pixels[None], shape, fit)[0])
