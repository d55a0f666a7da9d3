import numpy as np
import pytest

import cnnspec


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Three classes that differ in colour, with labels that do not start at 0."""
    generator = np.random.default_rng(0)
    labels = np.arange(240) % 3
    images = generator.integers(0, 100, (240, 8, 8, 3)) + 150 * np.eye(3)[labels][:, None, None]
    images, path = images.astype("uint8"), tmp_path_factory.mktemp("data") / "colours.npz"
    np.savez(
        path, x_train=images[:180], y_train=labels[:180] + 5, x_test=images[180:], y_test=labels[180:] + 5
    )
    return path


@pytest.fixture(scope="session")
def run(data, tmp_path_factory):
    spec = "conv 4 3 bn relu; residual { conv 4 3 same }; pool max 2; dropout 0.1; dense classes softmax"
    return cnnspec.train(spec, data=data, epochs=2, out=tmp_path_factory.mktemp("runs") / "run")
