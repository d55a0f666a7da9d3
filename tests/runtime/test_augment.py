import numpy as np
import pytest

from cnnspec.compiler.settings.values import Augment
from cnnspec.runtime.augment import augmented
from cnnspec.runtime.framework import keras
from cnnspec.training.batches import draw_augment_params


def pictures(*shape):
    return np.random.default_rng(0).integers(256, size=(8, *shape)).astype("uint8")


def changed(x, augment, epoch=1, **augment_params):
    augment_params = draw_augment_params(augment, x.shape[1:], len(x), 0, epoch) | augment_params
    tensors = {
        name: keras.ops.convert_to_tensor(values, "float32") for name, values in augment_params.items()
    }
    return np.asarray(augmented(keras.ops.convert_to_tensor(x), tensors, augment, 255.0)), augment_params


@pytest.mark.parametrize(
    ("shape", "flip", "axis"),
    [
        ((5, 6, 3), "horizontal", 1),
        ((5, 6, 3), "vertical", 0),
        ((7, 2), "horizontal", 0),
        ((3, 4, 5, 1), "horizontal", 2),
    ],
)
def test_a_sample_is_mirrored_in_every_second_epoch(shape, flip, axis):
    x = pictures(*shape)
    first, second = (changed(x, Augment(flip=flip), epoch)[0] for epoch in (1, 2))
    np.testing.assert_array_equal(first, np.flip(second, axis + 1))
    assert all(
        np.array_equal(a, sample) or np.array_equal(b, sample)
        for a, b, sample in zip(first, second, x, strict=True)
    )


def test_a_shift_is_a_crop_of_the_mirrored_border():
    x = pictures(6, 7, 3)
    shifted, augment_params = changed(x, Augment(shift=2))
    padded = np.pad(x, [(0, 0), (2, 2), (2, 2), (0, 0)], "symmetric")
    for sample, source, (down, right) in zip(
        shifted, padded, augment_params["shift"].astype(int) + 2, strict=True
    ):
        np.testing.assert_array_equal(sample, source[down : down + 6, right : right + 7])
    assert np.abs(augment_params["shift"]).max() == 2


def test_a_quarter_turn():
    x = pictures(6, 6, 3)
    turned, _ = changed(x, Augment(rotate=90), rotate=np.full(8, np.pi / 2))
    np.testing.assert_allclose(turned, np.rot90(x, axes=(2, 1)), atol=1e-3)


def test_zoom_interpolates_about_the_centre():
    ramp = np.broadcast_to(np.arange(5, dtype="float32")[:, None], (8, 5, 5, 1)).copy()
    zoomed, _ = changed(ramp, Augment(zoom=0.5), zoom=np.full(8, 0.5))
    np.testing.assert_allclose(zoomed[0, 2, :, 0], [1, 1.5, 2, 2.5, 3])


def test_cutout_fills_one_square_with_the_mean():
    x = pictures(9, 9, 1) + np.float32(0.123)
    cut, _ = changed(x, Augment(cutout=3))
    for before, after in zip(x, cut, strict=True):
        np.testing.assert_allclose(after[before != after], np.full(9, before.mean()), rtol=1e-5)


def test_brightness_contrast_and_noise_have_their_stated_sizes():
    x = pictures(20, 20, 3)
    brighter, augment_params = changed(x, Augment(brightness=0.1))
    np.testing.assert_allclose((brighter - x).mean((1, 2, 3)), 255 * augment_params["brightness"], atol=1e-2)
    harsher, augment_params = changed(x, Augment(contrast=0.5))
    np.testing.assert_allclose(
        harsher.std((1, 2, 3)) / x.std((1, 2, 3)), augment_params["contrast"], rtol=1e-4
    )
    assert (changed(x, Augment(noise=0.1))[0] - x).std() == pytest.approx(25.5, rel=0.05)
