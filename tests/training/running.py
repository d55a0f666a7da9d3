"""Small runs, and the command in a process of its own."""

import io
import subprocess
import sys
import zipfile

import h5py
import numpy as np

SPEC = "conv 8 3 relu; pool max 2; dropout 0.1; dense classes softmax"


def command(*words):
    return [sys.executable, "-m", "cnnspec", *map(str, words)]


def run_command(*words, **options):
    return subprocess.run(command(*words), capture_output=True, text=True, timeout=300, **options)


def saved_weights(folder):
    found = {}
    with (
        zipfile.ZipFile(folder / "model.keras") as archive,
        h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as file,
    ):
        file.visititems(
            lambda name, item: found.update({name: item[()]}) if isinstance(item, h5py.Dataset) else None
        )
    return found


def assert_same_weights(first, second):
    ours, theirs = saved_weights(first), saved_weights(second)
    assert ours and ours.keys() == theirs.keys()
    for name, values in ours.items():
        np.testing.assert_array_equal(values, theirs[name])


def blobs(samples=120, shape=(8, 8, 1), classes=3, seed=0):
    """Each class is a pattern under noise."""
    generator = np.random.default_rng(seed)
    labels = np.arange(samples) % classes
    patterns = generator.integers(156, size=(classes, *shape))
    return (patterns[labels] + generator.integers(100, size=(samples, *shape))).astype("uint8"), labels
