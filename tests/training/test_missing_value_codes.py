"""Missing-value codes are found in signals, and never in 8-bit pictures."""

import numpy as np
import pytest

from cnnspec.training.recipe.scaling import measure_spread, standard_scaling, unit_scaling_suits
from tests.data.files import loaded

LABELS = np.arange(300) % 3
SIGNAL = np.random.default_rng(0).normal(0, 0.8, (300, 48, 1))
COARSE = np.rint(SIGNAL * 2 + 40)


def coded(signal, *codes):
    x = signal.copy()
    x[::10, : len(codes), 0] = codes
    return x


@pytest.mark.parametrize(
    ("signal", "codes"),
    [
        (SIGNAL, (-999, -99)),
        (SIGNAL, (-9999, -1000)),
        (SIGNAL, (-9999, -99)),
        (SIGNAL, (-9999, -500)),
        (COARSE.astype(np.uint8), (255,)),
        (COARSE.astype(np.int16), (255,)),
    ],
)
def test_codes_leave_the_signal_its_size(signal, codes):
    spread = measure_spread(dataset := loaded((coded(signal, *codes), LABELS)))
    assert spread.codes == codes and not unit_scaling_suits(dataset, spread)
    scaling = standard_scaling(spread, 1)
    assert signal.std() * scaling.scale * scaling.bound == pytest.approx(1, abs=0.05)


def test_markers_of_two_sizes_are_signal():
    x = SIGNAL.copy()
    x[:, 5, 0] = np.array([0, 100, 200])[LABELS]
    assert not measure_spread(loaded((x, LABELS))).codes


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("shape", [None, (48,)])
def test_white_in_a_dark_picture_is_no_code(dtype, shape):
    pictures = coded(COARSE, 255).reshape(-1, 6, 8, 1).astype(dtype)
    assert not measure_spread(loaded((pictures, LABELS), shape)).codes
