"""Chooses the augmentation that the training data shows to keep a sample's class."""

import numpy as np

from cnnspec.compiler.settings import Augment
from cnnspec.data.dataset import Split


def safe_augment(train: Split, shift: int) -> Augment:
    """A flip and a shift of up to `shift` pixels, each only if a nearest-mean probe survives it."""
    chosen = np.argsort(train.keys)[: min(2000, 6_000_000 // int(np.prod(train.shape)))]
    x = train.take(chosen).astype(np.float32)
    _, labels = np.unique(train.labels[chosen], return_inverse=True)
    means = np.stack([x[labels == each].mean(0).ravel() for each in range(labels.max() + 1)])

    def accuracy(pictures: np.ndarray) -> float:
        scores = pictures.reshape(len(x), -1) @ means.T - (means**2).sum(1) / 2
        return float(np.mean(scores.argmax(1) == labels))

    clean = accuracy(x)
    flips = accuracy(x[:, :, ::-1]) > 0.9 * clean
    shifts = all(accuracy(np.roll(x, shift, axis)) > 0.7 * clean for axis in (1, 2))
    return Augment(flip="horizontal" if flips else None, shift=shift if shifts else 0)
