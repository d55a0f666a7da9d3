import numpy as np
import pytest


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    generator = np.random.default_rng(0)
    labels = generator.integers(3, size=700)
    patterns = generator.integers(90, size=(3, 4, 4, 1))
    images = (patterns[labels] + generator.integers(160, size=(700, 4, 4, 1))).astype("uint8")
    path = tmp_path_factory.mktemp("data") / "data.npz"
    np.savez(path, x_train=images[:600], y_train=labels[:600], x_test=images[600:], y_test=labels[600:])
    return path
